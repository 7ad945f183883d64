"""The irreps of the groups that lie inside a table."""
