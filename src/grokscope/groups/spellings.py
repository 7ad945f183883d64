"""One spelling for a group's name, whether it comes from LaTeX, GAP, Sage, SymPy or a textbook."""

import re
import unicodedata
from collections.abc import Callable

from grokscope.errors import GrokscopeError
from grokscope.groups.rings import is_prime, prime_power


def without_session(text: str) -> str:
    """Strip what surrounds a group in a session: prompts, an assignment and GAP's line breaks."""
    text = re.sub(r"\\\r?\n", "", text.strip())
    text = re.sub(r"^(gap>|sage:|>>>|>|\.\.\.\.?:?) ", "", text, flags=re.MULTILINE)
    return re.sub(r"^\w+ *:?= *", "", text).rstrip("; \r\n")


def simplify(text: str) -> str:
    """Convert a name to lower case, strip LaTeX and spaces, and spell each symbol one way."""
    is_gap = re.search(r"gap>|\bIs[A-Z]\w+Group\b", text) is not None
    text = re.sub(r"[⁰¹²³⁴-⁹]+", r"^\g<0>", without_session(text))
    text = unicodedata.normalize("NFKC", text).lower()
    for pattern, plain in [*_SYMBOLS, *(_GAP if is_gap else []), *_NAMES]:
        text = re.sub(pattern, plain, text)
    return text


def _count_points(match: re.Match[str]) -> str:
    """Convert GAP's `Sym([1..4])` or `Sym([2,3,5])` to `sym(4)` or `sym(3)`."""
    first, dots, last = match[2].partition("..")
    count = int(last) - int(first) + 1 if dots else len(set(map(int, first.split(","))))
    return f"{match[1]}({max(count, 1)})"


def _by_order(match: re.Match[str]) -> str:
    if (order := int(match[1])) % 2:
        raise GrokscopeError(f"A dihedral group has an even order, not {order}. Write D{order}.")
    return f"d{order // 2}"


def _cyclic_factors(match: re.Match[str]) -> str:
    return f"({'x'.join(f'c{n}' for n in re.findall('[0-9]+', match[1]))})"


def _elementary(match: re.Match[str]) -> str:
    found = prime_power(int(match[1]))
    return f"(c{found[0]}^{found[1]})" if found else match[0]


def _direct_product(match: re.Match[str]) -> str:
    """Replace the commas between the factors. One before a digit is within a factor."""
    return re.sub(",(?![0-9])", "x", match[1].replace("directproduct", ""))


def _prime_entries(match: re.Match[str]) -> str:
    """Matrices mod 4 are not those over the field with 4 elements."""
    if not is_prime(n := int(match[2])):
        raise GrokscopeError(
            f"Matrices mod {n} are not built in, as {n} is no prime. Give generators or a table."
        )
    return f"{match[1]}{n}"


_Rule = tuple[str, str | Callable[[re.Match[str]], str]]
_SYMBOLS: list[_Rule] = [
    (r"\\rtimes|⋊|x\|", ":"),
    (r"\\times|\\oplus|[×⊕]", "x"),
    (r"(?<=[0-9])\s+(?=[0-9])", ","),
    (r"\\math[a-z]+|[\s_{}$]", ""),
    (r"(?<=\()is[a-z]+group,", ""),  # how GAP is to store it
    (r"(?<=group)\[([0-9]+)\]", r"(\1)"),  # Mathematica
]
# GAP names these by their order.
_GAP: list[_Rule] = [(r"dihedralgroup\(([0-9]+)\)", _by_order), ("dicyclic(?=group)", "quaternion")]
_NAMES: list[_Rule] = [
    (r"^groups\.[a-z]+\.|,?asapermutationgroup$|(?<=cyclic)permutation(?=group)", ""),  # Sage
    (r"(symmetric|alternating)groupoforder([0-9]+)!(/2)?", r"\1\2"),
    (r"dihedral(?:group)?oforder([0-9]+)", _by_order),
    (r"dicyclic(?=(group)?oforder)", "quaternion"),
    (r"(cyclic|quaternion|frobenius)(group)?oforder", r"\1"),
    (r"((?:sym|alt)[a-z]*)\(\[([0-9]+\.\.[0-9]+|[0-9]+(,[0-9]+)*)\]\)", _count_points),
    (r"(?<=smallgroup)\(\[([0-9,]+)\]\)", r"(\1)"),
    (r"elementaryabeliangroup\(([0-9]{1,4})\)", _elementary),
    (r"(?<![a-z])abeliangroup\((\[[0-9,]+\]|[0-9,]+)\)", _cyclic_factors),
    (r"projective(?=special|general)", "p"),
    (r"([sg])(?:pecial|eneral)linear(group)?", r"\1l"),
    (r"aff\((?:gf|f)\(?([0-9]+)\)?\)", r"agl(1,\1)"),
    (r"(?<=aff\()z/?([0-9]+)z?", r"\1"),
    (r"(l(?:\([0-9]+,|[0-9]+\())(?:gf|f)(?:\(([0-9]+)\)|([0-9]+))", r"\1\2\3"),
    (r"(l(?:\([0-9]+,|[0-9]+\())(?:z|zmod|integers)\(([0-9]{1,4})\)", _prime_entries),
    (r"(l(?:\([0-9]+,|[0-9]+\())z/?([0-9]{1,4})z?", _prime_entries),
    (r"z/([0-9]+)z?|z/\(([0-9]+)\)", r"z\1\2"),
    (r"(\(z([0-9]+)\)|z([0-9]+))(\^[x*]|[x*](?![a-z(]))", r"u\2\3"),
    (r"(the)?klein-?(four|4)?-?(group)?(oforder4)?(\(\))?", "v4"),
    (r"quaternions?(group)?(\(\)|$)", "q8"),
    (r"^directproduct\((.*)\)$", _direct_product),
]
