"""The analyses of irreps, as the assembler calls them."""
