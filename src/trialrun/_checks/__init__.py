"""Judges and text checks."""
