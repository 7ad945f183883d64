"""The page of a network on a table."""
