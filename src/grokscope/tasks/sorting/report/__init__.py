"""A sorter's page."""
