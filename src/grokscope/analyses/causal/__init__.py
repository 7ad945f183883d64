"""Editing a model as it runs, and scoring the result."""
