"""Reading someone else's model as a model of a task on sequences."""
