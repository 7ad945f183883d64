"""The share of a group's table to train on, and the length of the paper's runs."""

from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.models.registry import architecture
from grokscope.spec import EngineName, Options
from grokscope.tasks.tables import presets
from grokscope.tasks.tables.settings import GroupRunSpec

# Train fraction and steps, from the authors' configuration files. Their paper gives only S5's.
_PAPER = {
    "C113": {"mlp": (0.3, 250_000), "transformer": (0.3, 50_000)},
    "C118": {"mlp": (0.3, 250_000), "transformer": (0.3, 50_000)},
    "D59": {"mlp": (0.3, 250_000), "transformer": (0.3, 100_000)},
    "D61": {"mlp": (0.3, 250_000), "transformer": (0.3, 100_000)},
    "S5": {"mlp": (0.4, 250_000), "transformer": (0.6, 50_000)},
    "S6": {"mlp": (0.25, 250_000), "transformer": (0.4, 20_000)},
    "A5": {"mlp": (0.5, 250_000), "transformer": (0.6, 250_000)},
}


def complete(group: Group, settings: Options, engine: EngineName) -> GroupRunSpec:
    model = "transformer" if presets.model_of(settings) == "transformer" else "mlp"
    fraction, steps = _PAPER.get(group.name, _PAPER["S5"])[model]
    if (group.name, model) == ("S6", "mlp") and settings.get("seed", 1) != 1:
        steps = 100_000  # the authors cut it short after its first seed
    # On less, the tuned MLP generalises, but too unevenly to be proven right.
    needs_more = (
        model == "mlp" and presets.is_tuned("quick", model, group.order**2) and fraction < 0.4
    )
    if (needs_more or group.name not in _PAPER) and settings.get("preset", "quick") == "quick":
        fraction = quick_fraction(group.order, model)
    if "init_irrep" in settings:
        if not architecture(presets.model_of(settings)).has_fast_form:
            raise GrokscopeError("init_irrep needs grokscope's own MLP or transformer.")
        name = group.irrep(settings["init_irrep"]).name
        settings = {"init_irrep_scale": 4.0, **settings, "init_irrep": name}
    elif "init_irrep_scale" in settings:
        raise GrokscopeError("init_irrep_scale needs an irrep to scale. Add init_irrep.")
    values = presets.defaults(
        settings, group.order**2, fraction, steps, is_abelian=group.is_abelian
    )
    return GroupRunSpec.from_preset(values | {"group": group.name, "engine": engine}, settings)


def quick_fraction(order: int, model: str) -> float:
    """A small table holds few examples, so a network has to see more of it to generalise."""
    return 0.8 if order < 40 else 0.6 if order < 100 or model == "transformer" else 0.5


SMALL_ORDER = 16
"""Groups below this order often fail to grok."""
