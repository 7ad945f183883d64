"""Tables as data: reading files and formulas, and finding the structure in a table. NumPy only."""
