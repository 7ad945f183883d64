"""A run's weights as the analyses take them, and whether the run has ended."""

from functools import partial

from grokscope.analyses.registry import analysers_for
from grokscope.analyses.subject import SequenceSubject, Subject, TableSubject
from grokscope.runs import Checkpoint, Weights
from grokscope.tasks.base import Setup
from grokscope.tasks.tables.setup import FixedSetup
from grokscope.training.building import load_model


def subject_of(setup: Setup, step: int, weights: Weights, *, is_rough: bool = False) -> Subject:
    """A rough one, as for a point of a curve, may be computed with less precision."""
    if isinstance(setup, FixedSetup):
        network = setup.network(weights, for_curve=is_rough)
        return TableSubject(setup.task, network, setup.data.train_mask)
    model = load_model(setup.spec, setup.parts, setup.data, weights)
    return SequenceSubject(setup.task, model.eval().requires_grad_(False), setup, step)


def has_ended(setup: Setup, checkpoint: Checkpoint) -> bool:
    """Whether a run with this setup has no training left to do at this checkpoint."""
    spec, step = setup.spec, checkpoint.step
    if not checkpoint.is_measured or step >= spec.steps:
        return checkpoint.is_measured
    if not (spec.stops_early and setup.is_done(checkpoint)):
        return False
    # In float32 an MLP would need Numba, which opening a run should not have to load.
    subject = partial(subject_of, setup, step, checkpoint.weights, is_rough=spec.model != "mlp")
    analysers = analysers_for(setup.task).values()
    return all(one.lets_stop(spec, checkpoint, subject) for one in analysers)
