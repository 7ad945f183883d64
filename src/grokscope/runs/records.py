"""The values that a run folder stores."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Final, Literal, NamedTuple, Self, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import AfterValidator, BaseModel, ConfigDict

FORMAT: Final = "grokscope-run"
FORMAT_VERSION: Final = 2
PLATEAU: Final = "schedule.plateau"

Weights: TypeAlias = dict[str, NDArray[np.float32]]

StoredSettings: TypeAlias = Annotated[
    dict[str, Any],
    AfterValidator(lambda stored: {k: v for k, v in stored.items() if k != "preset_version"}),
]
"""Some folders also say which version of a preset their values came from. The values suffice."""


class Metrics(NamedTuple):
    """One row of the history. The test figures are NaN if there are no test pairs."""

    step: int
    train_loss: float
    test_loss: float
    train_accuracy: float
    test_accuracy: float
    extra: Mapping[str, float] = {}
    """Further columns, by name."""


HISTORY_COLUMNS: Final = Metrics._fields[:-1]


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """All that training needs in order to go on."""

    step: int
    state: Weights
    """For each parameter, a stack of its weights and Adam's first and second moments.

    A stack of length 1 holds only the weights. `PLATEAU` holds the learning rate's state instead.
    """
    history: tuple[Metrics, ...] = ()
    """The measurements up to this step."""
    extra: Mapping[str, np.ndarray] = field(default_factory=dict)
    """Any other arrays, such as another optimiser's state."""

    @classmethod
    def initial(cls, weights: Weights) -> Self:
        return cls(
            0,
            {name: np.stack([w, *np.zeros((2, *w.shape), w.dtype)]) for name, w in weights.items()},
        )

    @property
    def weights(self) -> Weights:
        return {name: stack[0, ...] for name, stack in self.state.items() if name != PLATEAU}

    @property
    def is_measured(self) -> bool:
        return bool(self.history) and self.history[-1].step == self.step

    @property
    def history_table(self) -> pd.DataFrame:
        table = pd.DataFrame([row[:-1] for row in self.history], columns=list(HISTORY_COLUMNS))
        for name in self.extra_columns:
            table[name] = [row.extra.get(name, np.nan) for row in self.history]
        return table

    @property
    def extra_columns(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.history for name in row.extra))


class Environment(BaseModel):
    """Where a stretch of training ran. Any change can alter the last bits of the weights."""

    model_config = ConfigDict(frozen=True)

    from_step: int
    device: str
    threads: int
    precision: str = "float32"
    platform: str
    versions: dict[str, str]


class Origin(NamedTuple):
    """Where a model came from, as its report states it."""

    context: Sequence[str]
    """Short phrases for the top of the page."""
    settings: Mapping[str, Any]
    environments: Sequence[Environment] = ()

    def with_heading(self, heading: str) -> Self:
        return self._replace(context=[heading, *self.context])


class Manifest(BaseModel):
    """The contents of run.json."""

    model_config = ConfigDict(frozen=True)

    format: Literal["grokscope-run"] = FORMAT
    format_version: Literal[1, 2] = FORMAT_VERSION
    run_id: str | None = None
    """The name that the run's checkpoints and snapshots carry. The folder fills it in."""
    unnamed_until: int | None = None
    """The last step that was saved in format 1, whose files carry no name."""
    settings: StoredSettings
    """A `RunSpec` as JSON. Only its task can validate it."""
    environments: tuple[Environment, ...] = ()
