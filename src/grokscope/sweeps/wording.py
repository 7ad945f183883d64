"""A sweep's values, intervals and phase counts, formatted as text."""

from collections.abc import Mapping

from grokscope.analyses.sweep_row import Column
from grokscope.results import Estimate, at_least, percent
from grokscope.sweeps.result import Difference, Phase, StepsToGeneralise


def number(value: float, style: str, column: str = "") -> str:
    """Format a value. A share is never rounded to 100%, and a proven bound is rounded down."""
    if column == "lower_bound":
        return at_least(value)
    text = "0" if not value and style.endswith("e") else format(value, style)
    rounds_to_all = style.endswith("%") and value < 1 and float(text[:-1]) == 100
    return percent(value) if rounds_to_all else text


def ends(estimate: Estimate, style: str, column: str = "") -> list[str]:
    """Format an interval. A few equal values give one of no width, which would claim too much."""
    interval = estimate.interval or ()
    return [number(end, style, column) for end in interval] if len({*interval}) > 1 else []


def with_interval(estimate: Estimate, style: str, column: str = "") -> str:
    interval = " to ".join(ends(estimate, style, column))
    return number(estimate.value, style, column) + (f" ({interval})" if interval else "")


def change(value: float, style: str) -> str:
    """Format a difference with its sign. One of shares is in percentage points."""
    return format(value, f"+z{style.removeprefix('z')}").replace("%", "") if value else "0"


def difference(one: Difference, style: str) -> tuple[str, str]:
    """Return the mean difference with its unit, and its interval or what stands in for one."""
    counts = {"higher": one.higher, "lower": one.lower}
    tally = " and ".join(f"{word} in {count}" for word, count in counts.items() if count)
    tally = f"{tally or 'equal in all'} of {one.pairs}"
    if not (mean := one.difference):
        return tally, "a run never got there"
    value = change(mean.value, style) + " points" * style.endswith("%")
    interval = " to ".join(change(end, style) for end in mean.interval or ())
    if mean.count < one.pairs:
        where = f"in the {mean.count} where both got there; {tally}"
        return value, f"{interval} {where}".strip()
    return value, interval or (f"in all {one.pairs} pairs" if one.pairs > 1 else "one pair")


def difference_in_words(one: Difference, column: Column) -> str:
    value, doubt = difference(one, column.format)
    name = str(column.heading)
    verdict = "" if one.is_clear else ", which does not rule out chance"
    return f"{name[0].lower()}{name[1:]} {value} ({doubt}){verdict}"


def phase_counts(counts: Mapping[Phase, int]) -> str:
    """Return "grokking" if all runs agree, and otherwise "2 grokking, 1 memorisation"."""
    present = {phase: count for phase, count in counts.items() if count}
    if len(present) == 1:
        return next(iter(present))
    return ", ".join(f"{count} {phase}" for phase, count in present.items())


def median_steps(steps: StepsToGeneralise) -> str:
    """Return the median steps to generalise, with the number of runs that never did."""
    if steps.never == steps.count:
        return "never"
    never = f"never in {steps.never} of {steps.count} runs"
    if steps.median is None:
        return never
    return f"{steps.median:,.0f} ({never})" if steps.never else f"{steps.median:,.0f}"
