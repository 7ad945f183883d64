"""Multiplication tables as users have them.

`formats` and `text` turn a file into rows of cells. `layout` finds the table and its headers among
those, and `entries` works out which element each cell means. `export` writes tables.
"""
