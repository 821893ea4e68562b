"""The embedded llama.cpp model behind `local:`."""
