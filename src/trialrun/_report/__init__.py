"""Views of the run record."""
