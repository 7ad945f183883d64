"""The training loop, and its engines behind one protocol."""
