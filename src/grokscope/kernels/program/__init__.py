"""Training steps that are written as matrix operations in Python, and run by one compiled loop.

`tape` records the operations and derives their backward pass, `linker` lays them out in memory as
jobs, and `interpreter` runs the jobs on threads, by calling `operations`.

A step has two kinds of work. What depends on the weights alone is done once, and *shared*. The rest
is done for one *tile* of examples at a time, so that its activations stay in the cache. Tiles are
divided among *workers*, each with its own buffers and its own sum of gradients.
"""
