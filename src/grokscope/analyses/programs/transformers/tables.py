"""Small tables, fitted to a network's answers, for what has no simpler form."""

import numpy as np

_STEPS, _RATE, _MOMENTUM = 400, 5.0, 0.98
_LARGEST = 99  # of the rounded weights


def usual_answers(indices: tuple[np.ndarray, ...], answers: np.ndarray, size: int) -> np.ndarray:
    """Return the commonest answer for each combination of tokens."""
    votes = np.zeros((size,) * (len(indices) + 1), int)
    np.add.at(votes, (*indices, answers), 1)
    return np.asarray(votes.argmax(-1))


def vote_weights(counts: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Return whole numbers [answer, token] such that the answer has most of `weights @ counts`.

    This is logistic regression, by gradient descent with momentum.
    """
    inputs = counts / np.sqrt(np.square(counts, dtype=float).sum(0) + 1e-9)
    wanted = np.arange(len(counts))[:, None] == answers
    weights, velocity = np.zeros((2, len(counts), len(counts)))
    for _ in range(_STEPS):
        scores = weights @ inputs
        odds = np.exp(scores - scores.max(0))
        velocity = _MOMENTUM * velocity + (wanted - odds / odds.sum(0)) @ inputs.T / len(answers)
        weights = weights + _RATE * velocity
    weights -= np.median(weights, 0)  # which changes no answer, and makes most entries small
    return np.asarray(np.rint(weights * _LARGEST / (abs(weights).max() + 1e-9)), int)
