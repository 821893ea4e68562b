"""Agent Skills: reading them, and showing them to a model in stages."""
