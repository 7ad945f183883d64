"""From a network to a short program, its checks, and its Python and JavaScript."""
