"""Tables as users have them, whether or not they are groups.

`formats`, `text` and `structured` turn a source into rows of `cells`. Two readers share those:

- `groups.read_group` expects a square of elements. `layout` finds it, and `entries` numbers it.
- `operations.read_operation` takes any table. `notes` drops titles, and `readings` settles the
  layout or asks, on the evidence of `borders` and `examples`. `headers` or `examples` reads it.

`export` writes tables.
"""

from grokscope.groups.tables.labelled import LabelledTable
from grokscope.groups.tables.operations import read_operation

__all__ = ["LabelledTable", "read_operation"]
