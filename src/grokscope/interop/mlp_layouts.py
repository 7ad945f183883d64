"""One-hidden-layer MLPs under any names, read by their shapes.

There are none, one or two embeddings, then none, one or two matrices into the neurons, then the
unembedding. Every tensor must get a role. Where shapes allow several readings, all are returned.
"""

import itertools
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from grokscope.interop.state_dicts import StateDict

# For these the roles need no guessing: matrices in order, and how many are embeddings.
_KNOWN = {
    ("W_left", "W_right", "W_in", "W_U"): 2,
    ("W_a", "W_b", "W_U"): 2,
    ("W_x", "W_y", "W", "W_U"): 2,  # Chughtai et al.
    ("embed.weight", "l1.weight", "unembed.weight"): 1,  # Zhong et al.
    ("lembed.weight", "rembed.weight", "linear.weight", "unembed.weight"): 2,  # Stander et al.
}
_SPARE = 2  # tokens or logits beyond the elements, such as "="
_MOST = 12


def as_mlp_weights(weights: StateDict) -> list[tuple[StateDict, list[str]]]:
    """Each under `MLP`'s names, with the roles that had to be guessed."""
    matrices = [name for name, w in weights.items() if w.ndim == 2 and w.is_floating_point()]
    vectors = [name for name, w in weights.items() if w.ndim == 1]
    if len(matrices) + len(vectors) < len(weights) or not 2 <= len(matrices) <= 5:
        return []
    known = [(names, count) for names, count in _KNOWN.items() if set(names) == set(matrices)]
    roles = known or [
        (names, count)
        for names in itertools.permutations(matrices)
        for count in range(max(0, len(matrices) - 3), min(3, len(matrices)))
    ]
    found = (
        (reading, [] if known else [_in_words(names, count)])
        for names, count in roles
        for oriented in _orientations(weights, names, count)
        for reading in _assemble(weights, names, oriented, count, vectors)
    )
    return list(itertools.islice(found, 1 if known else _MOST))


def _orientations(
    weights: StateDict, names: Sequence[str], count: int
) -> Iterator[Sequence[Tensor]]:
    """Each matrix as (inputs, outputs). That of an `nn.Linear` is stored the other way round."""
    options = [
        [w.T] if name.endswith(".weight") and i >= count else [w, w.T]
        for i, (name, w) in enumerate((name, weights[name]) for name in names)
    ]
    return itertools.product(*options)


def _assemble(
    weights: StateDict,
    names: Sequence[str],
    matrices: Sequence[Tensor],
    count: int,
    biases: list[str],
) -> Iterator[StateDict]:
    embeddings, (*first, w_u) = list(matrices[:count]), matrices[count:]
    if not embeddings:  # one-hot inputs
        embeddings = [torch.eye(len(first[0]) // (3 - len(first)), dtype=w_u.dtype, device="cpu")]
    left, right, (h, outputs) = embeddings[0], embeddings[-1], w_u.shape
    first = first or [torch.eye(h, dtype=w_u.dtype, device="cpu")]
    if left.shape != right.shape or abs(len(left) - outputs) > _SPARE:
        return
    if {w.shape for w in first} == {(left.shape[1], h)} and (count or len(first) == 2):
        w_in = torch.cat([first[0], first[-1]])  # one matrix serves both, if they are summed
    elif [w.shape for w in first] == [(2 * left.shape[1], h)]:
        w_in = first[0]
    else:
        return

    def places(bias: str) -> list[str]:
        owner = bias.removesuffix("bias") + "weight"
        if owner in names[:count]:
            return []  # as one-hot input to a Linear, which another reading covers
        fitting = [to for to, size in (("b_in", h), ("b_U", outputs)) if len(weights[bias]) == size]
        if bias in ("b_in", "b_U") or owner in names:
            return [to for to in fitting if (to == "b_U") == (bias == "b_U" or owner == names[-1])]
        return fitting

    for chosen in itertools.product(*map(places, biases)):
        reading = {"W_left": left, "W_right": right, "W_in": w_in, "W_U": w_u}
        for to, bias in zip(chosen, biases, strict=True):
            reading[to] = reading.get(to, 0) + weights[bias]
        yield reading


def _in_words(names: Sequence[str], count: int) -> str:
    inputs = f"{' and '.join(names[:count])} for the elements" if count else "one-hot inputs"
    first = f", {' and '.join(names[count:-1])} into the neurons" if names[count:-1] else ""
    return f"Read by its shapes as an MLP: {inputs}{first}, and {names[-1]} out of them."


def trimmed(weights: StateDict, order: int, input_offset: int, output_offset: int) -> StateDict:
    """With only the elements' rows and logits."""
    rows, columns = (slice(start, start + order) for start in (input_offset, output_offset))
    inputs = {name: weights[name][rows] for name in ("W_left", "W_right")}
    outputs = {name: w[..., columns] for name, w in weights.items() if name in ("W_U", "b_U")}
    return weights | inputs | outputs
