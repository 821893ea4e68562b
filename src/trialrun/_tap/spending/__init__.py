"""Limits on what calls may use: `Budget`, and the cap on a whole run."""
