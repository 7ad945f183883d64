"""The sequence tasks that have a name, such as copy and parity."""
