"""Finding, by content, the cassette and the baseline that a renamed test or fixture had under its former name."""
