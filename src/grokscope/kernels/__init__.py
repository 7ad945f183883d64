"""Compiled training steps for the CPU. Arrays in, arrays out.

Python calls `mlp`, `transformer` and `sequences`, whose docstrings give the interface. The MLP's
usual step is written out in `mlp_step`. The others are derived by `program` from a forward pass:
`mlp_program` for small batches, and `packed_pass`, `table_pass` and `folded_pass`. All use
`products`, `softmax`, `loss` and `adamw`, which compute with the SIMD values of `vectors`, and
divide their work with `threads`. The analyses of MLPs call `hidden_layer` and `scoring`.
"""
