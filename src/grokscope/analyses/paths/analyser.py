"""The few paths of a transformer that give its answers."""

from typing import Any

import numpy as np

from grokscope.analyses.base import Analyser, Claims, Curves, Known, Measured, Section
from grokscope.analyses.behaviour.confidence import UNDECIDED, is_decisive
from grokscope.analyses.behaviour.outcome import FEWEST
from grokscope.analyses.paths import graph
from grokscope.analyses.paths.drawing import circuit_figure
from grokscope.analyses.paths.pruning import Pruned
from grokscope.analyses.paths.result import Path, PathFields, Paths
from grokscope.analyses.subject import SequenceSubject
from grokscope.analyses.sweep_row import Column, SweepColumns, SweepRow
from grokscope.models.transformer import LayerNorm, Transformer
from grokscope.results import percent
from grokscope.tasks.base import Task
from grokscope.tasks.sequences.examples import SequenceExamples
from grokscope.tasks.sequences.task import SequenceTask

_FRESH, _LONGER = 1000, 200
_WORK = 2e10  # weights times tokens, for each check
_LARGEST = 5_000_000  # weights
_MOST_PATHS, _MOST_DESCRIBED = 500, 6
_ENOUGH = 0.9


class PrunedPaths(Analyser):
    title, fields = "The paths that it needs", PathFields
    columns = SweepColumns({"paths_kept": Column("Paths kept", ".1f")})

    def needs(self, task: Task) -> bool:
        return isinstance(task, SequenceTask)

    def measure(self, subject: SequenceSubject, known: Known) -> Measured:
        model, samples = subject.model, subject.samples
        if not isinstance(model, Transformer) or not model.layers:
            return Measured({})
        weights = sum(one.numel() for one in model.parameters())
        if not model.variant.norm_first and isinstance(model.layers[0].ln1, LayerNorm):
            return _none("its LayerNorms rescale the residual stream itself, which is then no sum")
        if weights > _LARGEST and not known.deep:
            return _none(f"it has {weights:,} weights, which needs --deep")
        if len(samples.fresh) < FEWEST:
            return _none("there are too few examples to check them on")
        if not is_decisive(subject):
            return _none(UNDECIDED)
        pruned = Pruned(model, samples.fit)
        pruned.prune()
        if (count := graph.count_paths(pruned.kept, keys_alone=False)) > _MOST_PATHS:
            return _none(f"it seems to need {count:,} of them, too many to list")
        fresh = _some(samples.fresh, _FRESH, weights)
        longer = _some(samples.longer, _LONGER, weights) if samples.longer else None
        found = Paths(
            kept=[Path(source=a, target=b) for a, b in graph.paths(pruned.kept)],
            total=graph.count_paths(pruned.edges, keys_alone=True),
            agreement=pruned.agreement(fresh),
            examples=len(fresh),
            agreement_longer=pruned.agreement(longer) if longer else None,
            examples_longer=len(longer or ()),
            reads={
                part: {role or "input": sources for role, sources in roles.items()}
                for part, roles in graph.reads(pruned.kept).items()
            },
        )
        return Measured({"paths": found})

    def claims(self, result: PathFields, subject: Any, curves: Curves | None) -> Claims:
        return Claims(_sentences(result.paths) if result.paths else ())

    def section(
        self, result: PathFields, subject: SequenceSubject, curves: Curves | None, examples: Any
    ) -> Section:
        if not (paths := result.paths) or not isinstance(subject.model, Transformer):
            return Section({})
        figure = circuit_figure(graph.stages(subject.model), paths)
        return Section({"evidence": [figure]}, sentences={"evidence": _sentences(paths)})

    def sweep_row(self, result: PathFields, curves: Curves) -> SweepRow:
        is_circuit = result.paths and result.paths.agreement >= _ENOUGH
        return SweepRow(
            {"paths_kept": len(result.paths.kept) if result.paths and is_circuit else None}
        )


def _none(reason: str) -> Measured:
    return Measured({}, [f"Its paths were not pruned, because {reason}."])


def _some(examples: SequenceExamples, most: int, weights: int) -> SequenceExamples:
    most = int(np.clip(_WORK / weights / examples.lengths.mean(), most // 4, most))
    asked = np.flatnonzero(examples.is_asked.any(1))
    return examples[np.random.default_rng(0).permutation(asked)[:most]]


def _sentences(paths: Paths) -> list[str]:
    only = "only " * (paths.agreement < _ENOUGH)
    text = (
        f"With {len(paths.kept)} of its {paths.total:,} paths kept, and the others replaced by "
        f"fitted constants, it gives the whole network's answers on {only}"
        f"{percent(paths.agreement)} of {paths.examples:,} fresh inputs"
    )
    if paths.agreement_longer is not None:
        joint = "but only" if paths.agreement_longer < _ENOUGH <= paths.agreement else "and"
        text += (
            f", {joint} on {percent(paths.agreement_longer)} of {paths.examples_longer} longer ones"
        )
    heads = {part: roles for part, roles in paths.reads.items() if "value" in roles}
    if only:
        return [f"{text}. So no small circuit was found."]
    if not heads or len(heads) > _MOST_DESCRIBED:
        return [f"{text}. It then uses {len(heads) or 'none'} of its heads."]
    return [f"{text}.", f"There, {'; '.join(_head(*one) for one in heads.items())}."]


def _head(name: str, roles: dict[str, list[str]]) -> str:
    query, key, value = (
        " and ".join(f"the {one}" if one in graph.INPUTS else one for one in roles.get(role, ()))
        for role in graph.HEAD_INPUTS
    )
    return (
        f"{name} reads {query or 'nothing'} at its query, {key or 'nothing'} at "
        f"its key, and {value} at its value"
    )
