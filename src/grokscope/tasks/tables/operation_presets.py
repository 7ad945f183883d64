"""The defaults for a table that is not a group's."""

from grokscope.errors import GrokscopeError
from grokscope.spec import EngineName, Options
from grokscope.tables.table import Table
from grokscope.tasks.tables import presets
from grokscope.tasks.tables.group_presets import quick_fraction
from grokscope.tasks.tables.settings import TableRunSpec

_PAPER_FRACTION, _PAPER_STEPS = 0.5, 250_000


def complete(table: Table, settings: Options, engine: EngineName) -> TableRunSpec:
    """Fill in the preset's values. The quick one depends on the table's structure and size."""
    examples, model = table.values.size - table.n_undefined, presets.model_of(settings)
    settings = {**settings, **_own_split(table, settings, examples)}
    is_quick = settings.get("preset", "quick") == "quick"
    fraction = _quick_fraction(table, examples, model) if is_quick else _PAPER_FRACTION
    is_abelian = table.structure.group is not None and table.structure.group.is_abelian
    values = presets.defaults(settings, examples, fraction, _PAPER_STEPS, is_abelian=is_abelian)
    is_tuned = is_quick and model == "mlp"
    if is_tuned and table.structure.kind == "word":
        values["d_mlp"] = 512  # a product of three factors needs more neurons for each irrep
    if is_tuned and len(table.shape) > 2 and settings.get("optimizer", "adamw") == "adamw":
        values["weight_decay"] = 0.5  # with more, it is slow to fit even the training set
    return TableRunSpec.from_preset(values | {"table": table.name, "engine": engine}, settings)


def _own_split(table: Table, settings: Options, examples: int) -> Options:
    """Return the settings that the table's own split fixes, unless another split is asked for."""
    if table.train_mask is None or settings.get("split", "own") != "own":
        return {}
    fraction = int(table.train_mask.sum()) / examples
    if not fraction or settings.get("train_fraction", fraction) != fraction:
        raise GrokscopeError(
            f"{table.name} has its own split, with {fraction:.0%} of the examples for training. "
            "To train on another share, add split random."
        )
    return {"split": "own", "train_fraction": fraction}


def _quick_fraction(table: Table, examples: int, model: str) -> float:
    """Return the share for a group with as many examples, or more for a harder structure."""
    fraction = quick_fraction(round(examples**0.5), model)
    is_harder = table.structure.kind in ("word", "action", "none")
    return max(fraction, 0.7) if is_harder else fraction
