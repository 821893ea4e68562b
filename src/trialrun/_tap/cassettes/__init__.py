"""Recordings: how requests are keyed, stored, found and explained when missing."""
