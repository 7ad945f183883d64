"""Finite groups as multiplication tables, and their real representation theory. NumPy only."""

from grokscope.groups.group import Group
from grokscope.groups.irreps import Irrep
from grokscope.groups.specs import named_group
from grokscope.groups.subgroups import Subgroup

__all__ = ["Group", "Irrep", "Subgroup", "named_group"]
