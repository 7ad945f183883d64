"""The events of a run, in sentences."""

from collections.abc import Iterator

from grokscope.analyses.irreps.results.whole import Dynamics
from grokscope.analyses.irreps.wording import listing
from grokscope.results import SOLVED

_PHASES = {
    "circuit_formation": "circuit formation",
    "cleanup": "clean-up",
    "stable": "a stable phase",
}


def timeline(dynamics: Dynamics | None) -> Iterator[str]:
    if not dynamics or dynamics.memorised is None:
        return
    step, again = dynamics.generalised, dynamics.second_grokking
    later = "" if step is None else f", and on the unseen pairs by step {step:,}"
    second = "" if again is None else f" It grokked a second time from step {again:,}."
    yield (
        f"It first reached {SOLVED:.0%} on the training pairs by step {dynamics.memorised:,}"
        f"{later}.{second}"
    )
    if step is None:
        return
    if (for_good := dynamics.generalised_for_good) is None:
        yield "By the end it had fallen below that on the unseen pairs again."
    elif for_good > step:
        yield f"It fell below that again, and stayed above from step {for_good:,}."
    yield " ".join(_phases(dynamics))


def spike_warnings(dynamics: Dynamics | None) -> list[str]:
    if not dynamics or not dynamics.spikes or dynamics.spikes[-1].recovered is not None:
        return []
    return [
        f"Training ended during a spike in the loss, which began at step "
        f"{dynamics.spikes[-1].step:,}. An earlier snapshot, or more steps, may show a cleaner "
        "circuit."
    ]


def _phases(dynamics: Dynamics) -> Iterator[str]:
    steps = {words: getattr(dynamics, name) for name, words in _PHASES.items()}
    if known := [f"{words} from step {s:,}" for words, s in steps.items() if s is not None]:
        yield f"The curves show {listing(known)}."
    if unknown := [words for words, step in steps.items() if step is None]:
        yield f"The start of {listing(unknown, 'or')} cannot be told from the curves."
    if count := len(dynamics.spikes):
        times = "once, at" if count == 1 else f"{count} times, last at"
        yield f"The training loss spiked {times} step {dynamics.spikes[-1].step:,}."
