"""Reading someone else's model as a model of a group."""
