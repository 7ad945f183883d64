"""A proven lower bound on a group MLP's accuracy."""
