"""Sorting a list, and the attention head with which a transformer does it."""
