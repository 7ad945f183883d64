"""The irreps of a running product in the state of a model."""
