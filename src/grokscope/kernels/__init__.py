"""Compiled training steps for the CPU. Arrays in, arrays out.

Read bottom up: `vectors` gives SIMD values, `products`, `softmax` and `adamw` compute with them,
and `team` shares work among threads. `mlp_step` puts them together by hand, and `transformer_pass`
through a `program`. `mlp` and `transformer` are the doors from Python.
"""
