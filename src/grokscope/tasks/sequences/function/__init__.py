"""A sequence task that the user defines with one function."""
