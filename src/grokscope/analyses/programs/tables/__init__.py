"""Programs for networks that multiply in a group, perhaps in disguise."""
