"""Multiplying in a finite group, and the irreps through which a network does it."""
