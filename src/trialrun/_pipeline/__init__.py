"""The one path of a model call. `handle.py` lists its stages, each of which has a file."""
