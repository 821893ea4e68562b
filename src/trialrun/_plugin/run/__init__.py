"""Running an llm test: its trials, and the one report that they add up to."""
