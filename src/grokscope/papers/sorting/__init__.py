"""Bagiński and Kolly, "One Attention Head Is All You Need for Sorting Fixed-Length Lists"."""
