"""Compiled training steps for the CPU. Arrays in, arrays out.

Read bottom up: `vectors` gives SIMD values, `products`, `softmax` and `adamw` compute with them,
`team` shares work among threads, and `mlp_step` puts them together. `mlp` is the door from Python.
"""
