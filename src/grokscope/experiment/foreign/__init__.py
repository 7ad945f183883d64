"""Finding the task of someone else's model."""
