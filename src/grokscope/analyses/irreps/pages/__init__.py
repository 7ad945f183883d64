"""A group network's page."""
