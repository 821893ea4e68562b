"""Recordings: how a request is keyed, stored and replayed, and why it missed."""
