"""What a network on a table has learned, where the analysis of a group does not apply."""
