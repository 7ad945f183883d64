"""Charts and small tables, which any analysis can make and any page can show."""
