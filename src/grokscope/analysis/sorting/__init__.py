"""How a transformer sorts, after Bagiński and Kolly (2023). docs/sorting.md has the methods."""
