"""Pruning a transformer to the few paths that its answers need."""
