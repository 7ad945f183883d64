"""Tables as users have them. `reader.read_table` reads any of them into a `LabelledTable`.

`formats`, `text` and `structured` turn a source into rows of `cells`. In those, `operations` finds
the table: `notes` drops titles, and `readings` settles the layout or asks, on the evidence of
`borders` and `examples`. `squares` has more evidence where each row repeats the same elements.

`export` writes tables.
"""
