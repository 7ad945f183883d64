"""The irreps in a network on a group's whole table."""
