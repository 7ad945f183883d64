"""Reading someone else's transformer as a sorter."""
