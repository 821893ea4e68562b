"""The hooks pytest loads at start-up."""
