"""The `trialrun` command."""
