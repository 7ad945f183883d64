"""Finite groups as multiplication tables, and their real representation theory. NumPy only."""

from grokscope.groups.group import Group, Irrep
from grokscope.groups.names import group

__all__ = ["Group", "Irrep", "group"]
