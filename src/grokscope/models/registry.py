"""The known architectures. Each one's module, and so PyTorch, is imported when it is needed."""

import pkgutil
from typing import TYPE_CHECKING

from grokscope.errors import GrokscopeError
from grokscope.spec import CUSTOM, Options

if TYPE_CHECKING:
    from grokscope.models.architecture import Architecture

_CLASSES: dict[str, str] = {}


def register(name: str, path: str) -> None:
    """Add an architecture, given as `module:Class`. `name` is its value of the setting `model`."""
    _CLASSES[name] = path


register("mlp", "grokscope.models.build:MLPArchitecture")
register("transformer", "grokscope.models.build:TransformerArchitecture")
register("gru", "grokscope.models.recurrent:GRUArchitecture")
register("lstm", "grokscope.models.recurrent:LSTMArchitecture")
register(CUSTOM, "grokscope.models.architecture:OwnArchitecture")


def model_names() -> list[str]:
    """Return the names that a user can choose."""
    return [name for name in _CLASSES if name != CUSTOM]


def model_name(settings: Options, default: str) -> str:
    """Name the model that these settings ask for, which may be a function of the user's."""
    return CUSTOM if callable(model := settings.get("model", default)) else str(model)


def architecture(name: str) -> "Architecture":
    if name not in _CLASSES:
        raise unknown_model(name)
    found: Architecture = pkgutil.resolve_name(_CLASSES[name])()
    return found


def unknown_model(name: str) -> GrokscopeError:
    return GrokscopeError(
        f"model cannot be {name!r}. Use {', '.join(model_names())} or, in Python, a function "
        "that builds a module."
    )
