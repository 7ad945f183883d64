"""The steps at which a run is measured, and those whose weights it keeps.

Both depend on the step alone, so a run that was interrupted or extended ends up with the same
history and snapshots as one that ran straight through.
"""

_UNIT = 25


def next_measurement(step: int, sparse: bool = False) -> int:
    """Return the next step to measure at. `sparse` gives fewer, for runs with cheap steps."""
    gap = 1 if step < 25 else 5 if step < 200 else _UNIT if step < 3200 else 100
    if sparse:
        gap = 10 if step < 10 else _UNIT if step < 200 else 100
    return (step // gap + 1) * gap


def is_measured(step: int, sparse: bool = False) -> bool:
    return step == 0 or next_measurement(step - 1, sparse) == step


def snapshot_steps(last: int, limit: int) -> list[int]:
    """Choose at most `limit` measured steps up to `last`, evenly spread on a log scale.

    The grid coarsens as the run grows, and each grid lies within the finer ones, so no step is
    ever wanted back.
    """
    for bits in 4, 3, 2, 1:
        steps = [step for step in (0, 10) if step <= last]
        units = 1
        while units * _UNIT <= last:  # the numbers with at most that many significant bits
            steps.append(units * _UNIT)
            units += 1 << max(0, units.bit_length() - bits)
        if len(steps) <= limit:
            break
    while len(steps) > max(limit, 1):
        steps = steps[::2]
    return steps
