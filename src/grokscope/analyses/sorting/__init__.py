"""A sorter's accuracy, attention and weights, after Bagiński and Kolly (2023)."""
