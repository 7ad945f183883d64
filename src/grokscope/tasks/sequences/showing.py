"""An example in the user's labels."""

from collections.abc import Sequence

import numpy as np

from grokscope.tasks.sequences.examples import SequenceExamples


def question(examples: SequenceExamples, row: int, labels: Sequence[str]) -> str:
    """Return the input, without any of the answer that the model reads back."""
    tokens, asked = examples.tokens[row], np.flatnonzero(examples.is_asked[row])
    return _words(tokens[: asked[0 if examples.are_read_back else -1] + 1], labels)


def answer(
    examples: SequenceExamples, row: int, labels: Sequence[str], given: np.ndarray | None = None
) -> str:
    """Return the right answer, or the one in `given`, which has the form of the targets."""
    answers = examples.targets if given is None else given
    return _words(answers[row, examples.is_asked[row]], labels)


def _words(tokens: np.ndarray, labels: Sequence[str]) -> str:
    if tokens.ndim == 2:
        return " ".join(f"{{{_words(np.flatnonzero(one), labels)}}}" for one in tokens)
    return " ".join(labels[one] if one < len(labels) else str(one) for one in tokens)
