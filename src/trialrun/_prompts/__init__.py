"""Typed prompts, their guards and their versions."""
