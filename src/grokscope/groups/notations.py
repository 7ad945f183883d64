"""Parsing permutation generators as GAP, Sage, SymPy, Magma and Mathematica write them.

Each system's notation is first rewritten as plain cycles: `(1 2)(3 4), (1 2 3)`.
"""

import re

from grokscope.errors import GrokscopeError
from grokscope.groups.permutations import Permutation, check_points

_CYCLE = r"\(([0-9,\s]*)\)"
_NUMBER_LIST = r"\[([0-9,\s]*)\]"
_GROUPS = (
    r"(?:Permutation)?Group\s*\((.*)\)",  # GAP, Sage and SymPy
    r"Permutation Group with generators(.*)",  # as Sage prints it
    r"PermutationGroup\s*\[(.*)\]",  # Mathematica
    r"(?:PermutationGroup\s*<\s*[0-9]+|sub\s*<\s*Sym\([0-9]+\))\s*\|(.*)>",  # Magma
)
_START = (
    r"\s*(Permutation\s*(Group|\()|Cycles\s*\[|sub\s*<|Group\s*\(\s*[\[(]"
    r"|[<⟨\[\s]*\(\s*[-0-9)])"
)


def looks_like_generators(text: str) -> bool:
    return re.match(_START, text) is not None


def parse_generators(text: str) -> tuple[list[Permutation], list[int]]:
    """Parse text such as `(1 2 3)(4 5), (1 2)`. Return the generators and the points they move."""
    plain = _as_cycles(text)
    if stray := re.sub(rf"{_CYCLE}|[<>⟨⟩\[\],;\s]", "", plain):
        raise GrokscopeError(
            f"Cannot read {stray[:20]!r} in those generators. Write cycles of whole numbers, with "
            "commas between the generators: (1 2 3)(4 5), (1 2)."
        )
    point = _point_pattern(plain, is_typed="Permutation" not in text and "Cycles" not in text)
    mappings = []
    for written in re.finditer(rf"({_CYCLE}\s*)+", plain):
        cycles = [re.findall(point, body) for body in re.findall(_CYCLE, written[0])]
        mappings.append(_mapping(cycles, written[0].strip()))
    points = sorted({source for mapping in mappings for source in mapping})
    check_points(len(points))
    place = {point: i for i, point in enumerate(points)}
    return [tuple(place[mapping.get(p, p)] for p in points) for mapping in mappings], points


def _as_cycles(text: str) -> str:
    text = text.strip().rstrip("; \n")
    for pattern in _GROUPS:
        if wrapped := re.fullmatch(pattern, text, re.DOTALL):
            text = wrapped[1]
            break
    is_sympy = "Permutation" in text
    text = re.sub(r"""["']|,\s*size\s*=\s*[0-9]+|^\s*gens\s*=""", "", text)  # Sage and SymPy

    # Mathematica's Cycles[{{1, 2}, {3, 4}}] and SymPy's Permutation([[0, 1], [2, 3]]).
    text = text.translate(str.maketrans("{}", "[]"))
    lists = r"\s*\[((?:[,\s]|\[[0-9,\s]*\])*)\]\s*"
    for pattern in rf"Cycles\s*\[{lists}\]", rf"Permutation\s*\({lists}\)":
        text = re.sub(pattern, lambda found: _product(re.findall(_NUMBER_LIST, found[1])), text)
    # A list of numbers holds each point's image: from 0 in SymPy, and from 1 in Sage and Magma.
    text = re.sub(rf"Permutation\s*\(\s*({_NUMBER_LIST})\s*\)", r"\1", text)
    if not is_sympy and re.fullmatch(r"\s*\[[0-9,\s]*[0-9][,\s]*\]\s*", text):
        raise GrokscopeError("Give a list of generators, such as [[2, 1, 3]] or [(1, 2)].")
    text = re.sub(_NUMBER_LIST, lambda found: _from_images(found[1]), text)
    text = re.sub(r"Permutation\s*(?=\()", "", text)

    # In Sage, a list of cycles within the list of generators is one generator.
    if text.count("[") > 1:
        inner = r"\[([^\[\]]*)\]"
        text = re.sub(inner, lambda found: re.sub(r"\)\s*,\s*\(", ")(", found[1]), text)
    return text


def _product(cycles: list[str]) -> str:
    return "".join(f"({cycle})" for cycle in cycles) or "()"


def _from_images(text: str) -> str:
    """Convert a list of images, such as `2, 3, 1`, to cycles."""
    images = [point.lstrip("0") or "0" for point in re.findall(r"[0-9]+", text)]
    first = 0 if "0" in images else 1
    image = {str(first + i): point for i, point in enumerate(images)}
    if set(images) != set(image):
        raise GrokscopeError(
            f"[{text[:40]}] does not list the images of the points {first} to "
            f"{first + len(images) - 1}. For a cycle, use round brackets."
        )
    cycles = []
    while image:
        cycle, point = [], next(iter(image))
        while point in image:
            cycle.append(point)
            point = image.pop(point)
        cycles.append(" ".join(cycle))
    return _product([cycle for cycle in cycles if " " in cycle])


def _point_pattern(plain: str, *, is_typed: bool) -> str:
    """Return the pattern of one point. In a textbook's `(123)`, each digit is a point."""
    cycles = [re.findall(r"[0-9]+", body) for body in re.findall(_CYCLE, plain)]
    separated = {point for cycle in cycles if len(cycle) > 1 for point in cycle}
    if not is_typed:
        return r"[0-9]+"
    if not separated:
        return r"[0-9]"
    # SymPy prints the largest point on its own if it is fixed: (12)(0 1).
    for (lone,) in (cycle for cycle in cycles if len(cycle) == 1):
        could_be_cycle = 1 < len(lone) == len(set(lone)) and lone not in separated
        if could_be_cycle and all(len(point) == 1 for point in separated) and lone != "10":
            raise GrokscopeError(
                f"({lone}) could be the cycle ({' '.join(lone)}) or the fixed point {lone}. Put "
                "spaces between the points of every cycle, and leave out fixed points."
            )
    return r"[0-9]+"


def _mapping(cycles: list[list[str]], written: str) -> dict[int, int]:
    mapping: dict[int, int] = {}
    for cycle in cycles:
        if any(len(point) > 9 for point in cycle):
            raise GrokscopeError("The points of a cycle must have at most 9 digits.")
        for source, target in zip(cycle, cycle[1:] + cycle[:1], strict=True):
            if int(source) in mapping:
                raise GrokscopeError(
                    f"{int(source)} appears twice in {written}. A generator's cycles must be "
                    "disjoint, and a comma goes between generators."
                )
            mapping[int(source)] = int(target)
    return {source: target for source, target in mapping.items() if source != target}
