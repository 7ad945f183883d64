"""Any function of a few finite inputs, as a task: formulas, leaks, laws and hidden structure."""
