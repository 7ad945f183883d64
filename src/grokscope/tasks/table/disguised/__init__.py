"""A whole group's table under other labels: the group analysis, run through the relabelling."""
