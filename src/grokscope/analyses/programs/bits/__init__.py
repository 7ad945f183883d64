"""A program for a network whose one answer depends on a few positions, as in sparse parity."""
