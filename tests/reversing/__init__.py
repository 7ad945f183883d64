"""A new task, which docs/architecture.md shows as its example: write a list backwards."""


def reverse(rng, length):
    digits = rng.integers(10, size=length).tolist()
    return digits, digits[::-1]
