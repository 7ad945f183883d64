"""Find what a table is: a group, a group in disguise, a monoid, an action, a word or none."""

from grokscope.tables.structure.result import MonoidClass, Structure
from grokscope.tables.structure.search import find_structure

__all__ = ["MonoidClass", "Structure", "find_structure"]
