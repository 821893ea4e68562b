"""The HTML report. Python decides what is said; the scripts only filter it and lay it out."""
