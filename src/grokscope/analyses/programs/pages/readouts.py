"""What the network holds where a line of its program happens, as a linear map reads it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.programs.program import Program, Step
from grokscope.analyses.programs.trials import SequenceTrials, Trials
from grokscope.figures.plot import pack

_MOST_ENTRIES = 40_000  # of one map
_RIGHT, _EXPLAINED = 0.8, 0.7  # of the inputs, or of the variance, from which a map is shown
_RIDGES = 1e-4, 0.1  # of the mean variance


class Readout(NamedTuple):
    """It gives the variable's entries, or a score for each value that a whole number takes."""

    position: int | None
    """For a table, where in the prompt it reads."""
    weights: np.ndarray
    """The last row is the bias."""
    classes: np.ndarray | None
    quality: float
    """On inputs that it was not fitted to: the share that is right, or of variance explained."""
    is_angle: bool = False
    """Whether it gives the cosines of the entries, and then their sines."""
    is_asked: bool | None = None
    """True if it holds only where an answer is asked, and False if only elsewhere."""

    def read(self, vectors: np.ndarray) -> np.ndarray:
        scores = vectors @ self.weights[:-1] + self.weights[-1]
        if self.is_angle:
            cosines, sines = np.split(scores, 2, -1)
            return np.asarray(np.arctan2(sines, cosines) % (2 * np.pi))
        return np.asarray(scores if self.classes is None else self.classes[scores.argmax(-1)])

    def for_page(self) -> dict[str, Any]:
        classes = None if self.classes is None else self.classes.tolist()
        rest = {"weights": pack(self.weights[:-1]), "bias": self.weights[-1].tolist()}
        return self._asdict() | rest | {"classes": classes}


def position_axes(program: Program, row: np.ndarray) -> list[int | None]:
    """Return the axis of each step's value that runs over a sequence's positions, if one does."""
    if program.kind == "table":
        return [None] * len(program.steps)

    def axis(value: Any, longer: Any) -> int | None:
        sizes = zip(np.shape(value), np.shape(longer), strict=True)
        return next((i for i, (one, other) in enumerate(sizes) if one != other), None)

    return [*map(axis, program.run(row), program.run(np.append(row, row[-1])))]


def vectors_at(step: Step, inside: Inside, trials: Trials) -> np.ndarray:
    """Return the activations at a step's place, with the axes [example, position, width]."""
    assert step.hook
    inputs = trials.inputs.tokens if isinstance(trials, SequenceTrials) else [*trials.inputs.T]
    head = step.head if "head" in inside.place(step.hook).axes else None
    return inside.read(inputs, [inside.site(step.hook, head=head)])[0].double().numpy()


def fit_readout(
    vectors: np.ndarray, values: Sequence[Any], axis: int | None, trials: Trials
) -> Readout | None:
    """`values` are the variable's on each input. Return None if no map gives them well."""
    if not isinstance(trials, SequenceTrials):
        wanted = np.array([np.ravel(one) for one in values])
        # A map could learn each value by heart, so it is tested on values that it has not seen.
        if wanted.dtype.kind == "f":
            which = np.unique(wanted.round(6), axis=0, return_inverse=True)[1].ravel()
            order = np.random.default_rng(0).permutation(which.max() + 1)[which].argsort()
            vectors, wanted = vectors[order], wanted[order]
        positions = range(vectors.shape[1])
        each = [_fit(vectors[:, at], wanted, at) for at in positions]
        if not any(each) and wanted.dtype.kind == "f":
            points = np.hstack([np.cos(wanted), np.sin(wanted)])
            fits = (_fit(vectors[:, at], points, at) for at in positions)
            each = [one._replace(is_angle=True) for one in fits if one]
    elif axis is None:
        last = vectors[np.arange(len(vectors)), trials.inputs.lengths - 1]
        each = [_fit(last, np.array([np.ravel(one) for one in values]), -1)]
    else:
        rows = [np.moveaxis(one, axis, 0).reshape(np.shape(one)[axis], -1) for one in values]
        if len({one.shape[1] for one in rows}) > 1:
            return None
        is_real = np.arange(vectors.shape[1]) < np.array([*map(len, rows)])[:, None]
        held, wanted, is_asked = vectors[is_real], np.concatenate(rows), trials.is_asked[is_real]
        each = [_fit(held, wanted, None)]
        for side in () if each[0] else (True, False):  # a network computes only what it needs
            found = _fit(held[is_asked == side], wanted[is_asked == side], None)
            each.append(found._replace(is_asked=side) if found else None)
    return max(filter(None, each), key=lambda one: one.quality, default=None)


def _fit(vectors: np.ndarray, wanted: np.ndarray, position: int | None) -> Readout | None:
    is_category = wanted.dtype.kind != "f" and wanted.shape[1] == 1
    classes = np.unique(wanted) if is_category else None
    columns = wanted.shape[1] if classes is None else len(classes)
    if columns * vectors.shape[1] > _MOST_ENTRIES or (cut := 4 * len(vectors) // 5) < 20:
        return None
    goal = wanted.astype(float) if classes is None else (wanted == classes).astype(float)
    means = vectors[:cut].mean(0), goal[:cut].mean(0)
    centred = vectors[:cut] - means[0]
    if not (scale := (gram := centred.T @ centred).diagonal().mean()) > 0:
        return None

    def with_ridge(ridge: float) -> Readout:
        weights = np.linalg.solve(gram + ridge * scale * np.eye(len(gram)), centred.T @ goal[:cut])
        found = Readout(position, np.vstack([weights, means[1] - means[0] @ weights]), classes, 0)
        read = found.read(vectors[cut:])
        if classes is None:
            quality = 1 - ((read - goal[cut:]) ** 2).mean() / (goal.var(0).mean() or 1)
        else:
            quality = (read == wanted[cut:, 0]).mean()
        return found._replace(quality=float(quality))

    best = max(map(with_ridge, _RIDGES), key=lambda one: one.quality)
    return best if best.quality >= (_EXPLAINED if classes is None else _RIGHT) else None
