"""What a model holds of the irreps of a group that acts on its inputs or outputs."""
