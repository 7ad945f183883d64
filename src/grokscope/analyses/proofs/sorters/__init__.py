"""A proven lower bound on the share of lists that a model sorts."""
