"""Causal experiments, as every study and run offers them. See docs/circuits.md."""

from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from grokscope.analyses.causal.ablation import Ablation
from grokscope.analyses.causal.cases import cases_of
from grokscope.analyses.causal.cuts import Cutter, places_of
from grokscope.analyses.causal.patching import Patching, patch
from grokscope.analyses.causal.subjects import Views
from grokscope.analyses.causal.variables import locate_variable
from grokscope.analyses.heads.analyser import as_table
from grokscope.analyses.heads.roles import find_roles
from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.results.whole import AblationScore, ablation_table
from grokscope.errors import GrokscopeError
from grokscope.experiment.analysed import AnalysedModel


class Experiments:
    analysed: AnalysedModel

    @property
    def places(self) -> pd.DataFrame:
        """The activations that can be read and edited, in order, with their axes and sizes."""
        views = Views.of(self.analysed.subject)
        rows = {
            place.name: {
                "axes": ", ".join(place.axes),
                "heads": place.heads if "head" in place.axes else None,
                "neurons": place.width if "neuron" in place.axes else None,
            }
            for inside in (views.having(), *filter(None, views[1:]))
            for place in inside.places
        }
        table = pd.DataFrame([*rows.values()], pd.Index([*rows], name="place"))
        return table.astype({"heads": "Int64", "neurons": "Int64"})

    @property
    def heads(self) -> pd.DataFrame:
        """What each attention head attends to and moves, and the accuracy without it."""
        if not (found := find_roles(self.analysed.subject)):
            raise GrokscopeError("This model has no attention that grokscope can see.")
        return as_table(found)

    def ablate(self, *ablations: Ablation) -> pd.DataFrame:
        """Return the loss and accuracy of the intact model, and then under each ablation.

        Args:
            ablations: Values from `keep` and `remove`. The model is left as it was.
        """
        if not all(isinstance(one, Ablation) for one in ablations):
            raise GrokscopeError("ablate takes values from grokscope.keep and grokscope.remove.")
        table = pd.concat([*map(self._ablated, [Ablation(), *ablations])])
        cases = cases_of(self.analysed.subject)
        if cases.examples.is_train is None:
            table = table[["all_loss", "all_accuracy"]].set_axis(["loss", "accuracy"], axis=1)
        table.attrs = {"examples": len(cases.examples)}
        return table

    def patch(
        self,
        clean: Any = None,
        corrupted: Any = None,
        *,
        at: str | Sequence[str] | None = None,
        by: str | Sequence[str] | None = None,
        metric: Callable[[Any], Any] | None = None,
    ) -> Patching:
        """Run a corrupted input with one part at a time from a clean one, and map what returns.

        Args:
            clean: An input in the task's labels, or a list of them. Default: 64 of the task's own.
            corrupted: As many again, equally long, that the model answers differently.
            at: Places, or one kind in every layer: `"resid_pre"` (the default), `"attn_out"`,
                `"mlp_out"`, `"z"`, `"q"`, `"k"`, `"v"`, `"pattern"`, or such as `"layers.*"`.
            by: `"position"`, `"head"` or both. Default: by head where there are heads.
            metric: From logits to a number. Default: the logit of the model's clean answer minus
                that of its corrupted answer, at the last position.
        """
        return patch(self.analysed.subject, clean, corrupted, at, by, metric)

    def test_variable(
        self,
        variable: Callable[..., Any],
        then: Callable[..., Any],
        *,
        at: str | Sequence[str] | None = None,
        positions: int | str | Sequence[int | str] | None = None,
    ) -> pd.DataFrame:
        """Find where an intermediate value can be read, and where the model uses it.

        Returns a row for each `place`. `probe` is a linear probe's held-out accuracy.
        `interchange` is how often the model answers as `then` does, when the value's subspace is
        taken from another input. `control` is the same for an equal change in a random direction.

        Args:
            variable: The value, as a function of a table's inputs or of a prompt.
            then: The answer, as a function of that value and then of the same arguments.
            at: Places, as `patch` takes them. Default: all layers.
            positions: Default: all, or a few at each end of sequences that are long or vary.
        """
        return locate_variable(self.analysed.subject, variable, then, at, positions)

    def _ablated(self, ablation: Ablation) -> pd.DataFrame:
        subject, cuts = self.analysed.subject, ablation.cuts
        try:
            if cuts is None:
                raise GrokscopeError(
                    "Irreps can be ablated only in a network on a group's table. Name one of "
                    "`places` with `at`."
                )
            inside, cases = Views.of(subject).having(places_of(cuts)), cases_of(subject)
            (score,) = Cutter(inside, cases.examples, cases.lengths, cases).scores([cuts])
        except GrokscopeError:
            is_table = cases_of(subject).lengths is None and ablation.selections is not None
            if not (is_table and isinstance(circuit := self.analysed.circuit, Circuit)):
                raise
            return circuit.ablate(ablation)
        name = ablation.name.replace("remove nothing at ", "remove ")  # it is no place of irreps
        return ablation_table([AblationScore(name=name, **dict(score))])
