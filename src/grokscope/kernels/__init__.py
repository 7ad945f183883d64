"""Compiled training steps for the CPU. Arrays in, arrays out.

Python calls `mlp` and `transformer`. The MLP's step is written out in `mlp_step`, and the
transformer's is derived from `transformer_pass` by `program`. Both use `products`, `softmax` and
`adamw`, which compute with the SIMD values of `vectors`, and divide their work with `threads`.
"""
