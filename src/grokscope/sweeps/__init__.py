"""Grids of runs on Dask, and statistics across runs."""
