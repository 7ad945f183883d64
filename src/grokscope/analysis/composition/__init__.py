"""How a network multiplies in a group, after Chughtai et al. (2023). See docs/methods.md."""
