"""Give each tensor of an MLP a role, going by its shape. Names only decide what is tried first."""

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torch import Tensor

from grokscope.interop.state_dicts import StateDict

_MOST_MATRICES = 10
_MOST_CONSIDERED = 3000
_OUTPUT = r"unemb|head|out|dec|class|final|logit|W_U"
_INPUT = r"emb|tok|wte|W_E$|left|right|third|fourth|W_[abxy]$"
_IN_ORDER = (
    "a b c d",
    "x y z",
    "0 1 2 3",
    "1 2 3 4",
    "l r third fourth",
    "first second third fourth",
)


class Matrix(NamedTuple):
    name: str
    is_transposed: bool
    shape: tuple[int, int]
    """Its inputs and outputs."""

    def of(self, weights: StateDict) -> Tensor:
        return weights[self.name].T if self.is_transposed else weights[self.name]

    @property
    def is_lookup(self) -> bool:
        """Whether it is named as a table of embeddings is, and not as a linear layer."""
        return _stage(self.name) == 0 or (self.name.endswith(".weight") and not self.is_transposed)


class Roles(NamedTuple):
    inputs: int
    embeddings: tuple[Matrix, ...]
    """One for each input, or one for all, or none if the inputs are one-hot, side by side."""
    first: tuple[Matrix, ...]
    """Into the first neurons: one for each input, one for all, or none after summed embeddings."""
    later: tuple[Matrix, ...]
    """Into each further hidden layer, and last into the logits."""
    biases: tuple[tuple[str, int], ...] = ()
    """Each with its layer. The first neurons are layer 0."""

    @property
    def matrices(self) -> tuple[Matrix, ...]:
        return *self.embeddings, *self.first, *self.later

    @property
    def vocabularies(self) -> tuple[int, ...]:
        rows = [one.shape[0] for one in self.embeddings] or [self.first[0].shape[0] // self.inputs]
        return tuple(rows * (self.inputs // len(rows)))

    @property
    def is_summed(self) -> bool:
        """Whether the embeddings are added together, rather than set side by side."""
        widths = {one.shape[1] for one in self.embeddings}
        return not self.first or (len(self.first) == 1 and {self.first[0].shape[0]} == widths)

    def __str__(self) -> str:
        def listed(matrices: Sequence[Matrix]) -> str:
            return " and ".join(one.name for one in matrices)

        steps = [
            f"{listed(self.embeddings)} for the elements" if self.embeddings else "one-hot inputs"
        ]
        if self.first:
            steps.append(f"{listed(self.first)} into the neurons")
        steps += [f"{one.name} into another layer" for one in self.later[:-1]]
        return f"{', '.join(steps)}, and {self.later[-1].name} into the logits"


def find_roles(weights: StateDict, inputs: int) -> list[Roles]:
    """List the ways to use every tensor, the likeliest first."""
    names = sorted((name for name, w in weights.items() if w.ndim == 2), key=_stage)
    vectors = [name for name, w in weights.items() if w.ndim == 1]
    if len(names) + len(vectors) < len(weights) or not 2 <= len(names) <= _MOST_MATRICES:
        return []
    found = (
        with_biases
        for count in dict.fromkeys((inputs, 1, 0))
        for roles in itertools.islice(_chains(weights, names, inputs, count), _MOST_CONSIDERED)
        if not _swaps_inputs(roles)
        for with_biases in _with_biases(roles, weights, vectors)
    )
    return sorted(found, key=lambda roles: _surprise(roles, names))


def _swaps_inputs(roles: Roles) -> bool:
    """Whether the embeddings' names say which input is which, and these roles go against that."""
    names = [one.name.lower() for one in roles.embeddings]
    shared = len([*itertools.takewhile(lambda x: len({*x}) == 1, zip(*names, strict=False))])
    rests = [name[shared:] for name in names]

    def are_in_order(rests: Sequence[str]) -> bool:
        return any(all(map(str.startswith, rests, order.split())) for order in _IN_ORDER)

    is_ordered = any(map(are_in_order, itertools.permutations(rests)))
    return len(names) > 1 and is_ordered and not are_in_order(rests)


def _stage(name: str) -> int:
    """Return 0 for a name that suggests an embedding, 2 for the last layer, and otherwise 1."""
    if re.search(_OUTPUT, name, re.IGNORECASE):
        return 2
    return 0 if re.search(_INPUT, name, re.IGNORECASE) else 1


def _surprise(roles: Roles, names: list[str]) -> int:
    """Count the ways in which these roles go against the tensors' names and their order."""
    places = [names.index(one.name) for one in roles.matrices]
    swaps = sum(earlier > later for earlier, later in itertools.combinations(places, 2))
    misplaced = sum(_stage(one.name) == 0 for one in (*roles.first, *roles.later))
    unnamed = sum(_stage(one.name) != 0 for one in roles.embeddings)
    flipped = sum(one.is_transposed and not one.name.endswith("weight") for one in roles.matrices)
    return 2 * swaps + 2 * misplaced + unnamed + flipped


def _orientations(weights: StateDict, name: str, *, is_embedding: bool = False) -> list[Matrix]:
    rows, columns = weights[name].shape
    stored, transposed = Matrix(name, False, (rows, columns)), Matrix(name, True, (columns, rows))
    if name.endswith((".kernel", ".embedding")):  # Flax stores (inputs, outputs)
        return [stored]
    is_linear = name.endswith(".weight") and not is_embedding  # and PyTorch (outputs, inputs)
    return [transposed] if is_linear else [stored, transposed]


def _picks(
    weights: StateDict, names: Sequence[str], count: int, *, is_embedding: bool = False
) -> Iterator[tuple[tuple[Matrix, ...], list[str]]]:
    """Yield each choice of `count` matrices with equal outputs, and the names that are left."""
    for chosen in itertools.permutations(names, count):
        ways = (_orientations(weights, name, is_embedding=is_embedding) for name in chosen)
        for matrices in itertools.product(*ways):
            if len({(one.shape[1], one.is_transposed) for one in matrices}) <= 1:
                yield matrices, [name for name in names if name not in chosen]


def _chains(weights: StateDict, names: list[str], inputs: int, count: int) -> Iterator[Roles]:
    """Yield the roles with `count` embeddings in which each matrix fits the one before it."""
    for embeddings, rest in _picks(weights, names, count, is_embedding=True):
        for number in dict.fromkeys((1, 0, inputs) if count else (1,)):
            for first, left in _picks(weights, rest, number):
                if _fits(embeddings, first, inputs):
                    width = (first or embeddings)[0].shape[1]
                    for later in _stacks(weights, left, width, embeddings[:1] if first else ()):
                        yield Roles(inputs, embeddings, first, later)


def _fits(embeddings: Sequence[Matrix], first: Sequence[Matrix], inputs: int) -> bool:
    if not embeddings:
        return first[0].shape[0] % inputs == 0
    width = embeddings[0].shape[1]
    return all(one.shape[0] in (width, inputs // len(first) * width) for one in first)


def _stacks(
    weights: StateDict, names: list[str], width: int, tied: Sequence[Matrix]
) -> Iterator[tuple[Matrix, ...]]:
    """Yield each order of these matrices that starts at `width`. The embedding may come last."""
    for one in tied if not names else ():
        if one.shape[1] == width:
            yield (Matrix(one.name, not one.is_transposed, one.shape[::-1]),)
    for (one,), rest in _picks(weights, names, 1):
        if one.shape[0] == width:
            if not rest:
                yield (one,)
            yield from ((one, *later) for later in _stacks(weights, rest, one.shape[1], tied))


def _with_biases(roles: Roles, weights: StateDict, vectors: list[str]) -> Iterator[Roles]:
    layers = [roles.first or roles.embeddings, *((one,) for one in roles.later)]

    def places(bias: str) -> list[int]:
        owners = {re.sub(r"\b(bias|b)$", word, bias) for word in ("weight", "kernel", "w")}
        owners |= {bias.removesuffix("bias") + "weight", re.sub(r"\bb(?=[_0-9])", "W", bias)}
        owners -= {bias}
        fitting = [i for i, layer in enumerate(layers) if layer[0].shape[1] == len(weights[bias])]
        if owners & weights.keys():
            return [i for i in fitting if owners & {one.name for one in layers[i]}]
        is_gain = re.search("weight|gain|scale|gamma|norm", bias)
        return [] if is_gain else fitting[:1] if bias == "b_in" else fitting

    for chosen in itertools.islice(itertools.product(*map(places, vectors)), 8):
        yield roles._replace(biases=tuple(zip(vectors, chosen, strict=True)))
