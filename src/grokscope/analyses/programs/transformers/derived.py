"""Small functions of the heads' variables, which an MLP or the output may compute."""

from collections.abc import Iterator
from itertools import combinations

from grokscope.analyses.programs.transformers.variables import Variable, Variables

_RANKS = {"smallest": 0, "largest": -1, "second_smallest": 1, "second_largest": -2}
_MOST_NAMED = 32  # symbols, up to which each has a count of its own


def tallies(variables: Variables, counts: Variable, *, of_all: bool = False) -> Iterator[Variable]:
    """Yield the commonest token, how often each occurs, and the differences of those counts."""
    add, vocabulary = variables.add, variables.vocabulary
    code, words = vocabulary.code, vocabulary.words
    comment = f"the token that is most frequent in {counts}"
    yield add("commonest", "token", f"np.argmax({counts}, axis=0)", comment, 0.3)
    others = vocabulary.symbols if of_all and len(vocabulary.symbols) <= _MOST_NAMED else []
    for token in dict.fromkeys([*vocabulary.notable, *others]):
        comment = f"how often {words(token)} occurs in {counts}"
        yield add(
            f"count_of_{code(token).lower()}", "number", f"{counts}[{code(token)}]", comment, 0
        )
    for a, b in combinations([x for x in vocabulary.notable if x in vocabulary.symbols], 2):
        comment = f"how many more times {words(a)} occurs than {words(b)} in {counts}"
        yield add("surplus", "number", f"{counts}[{a}] - {counts}[{b}]", comment, 0.1)


def statistics(variables: Variables, counts: Variable) -> Iterator[Variable]:
    """Yield the order statistics and the sums of the counted tokens, less any markers."""
    add, size = variables.add, variables.vocabulary.values
    some = f"{counts}[:VALUES]" if size < variables.vocabulary.size else str(counts)
    for name, rank in _RANKS.items():
        comment = f"the {name.replace('_', ' ')} token in {counts}"
        yield add(name, "token", f"ranked({some}, {rank})", comment, 0.4 + 0.1 * abs(rank + 0.5))
    number = add(
        "number", "number", f"np.sum({some}, axis=0)", f"how many tokens {counts} has", 0.2
    )
    yield number
    comment = f"the middle token in {counts}, by size"
    yield add("median", "token", f"ranked({some}, {number} // 2)", comment, 0.4)
    comment = f"the token that is least frequent in {counts}"
    yield add("rarest", "token", f"np.argmin({some}, axis=0)", comment, 0.4)
    comment = f"how many different tokens {counts} has"
    yield add("different", "number", f"np.sum({some} > 0, axis=0)", comment, 0.3)
    comment = f"how often the most frequent token occurs in {counts}"
    yield add("repeats", "number", f"np.max({some}, axis=0)", comment, 0.3)
    weights = f"np.arange({'VALUES' if size < variables.vocabulary.size else 'TOKENS'})"
    comment = f"the sum of the tokens in {counts}"
    yield add("total", "number", f"({some}.T @ {weights}).T", comment, 0.4)
