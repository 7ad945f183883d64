"""The standard of explanation for a product in a group: find its variables, and swap them."""
