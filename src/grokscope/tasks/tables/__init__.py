"""Tasks whose examples are the cells of one table."""
