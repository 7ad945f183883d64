"""The running product of a sequence of group elements, and what a model's state holds of it."""
