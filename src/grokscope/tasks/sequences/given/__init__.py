"""A sequence task whose examples the user gives: as a function, as arrays or in a file."""
