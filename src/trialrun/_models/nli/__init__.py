"""The offline entailment model behind `nli:`."""
