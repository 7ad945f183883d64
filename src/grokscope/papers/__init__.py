"""Each table and figure of the two papers, as a recipe."""
