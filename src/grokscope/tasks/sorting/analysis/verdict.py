"""A sorter's analysis in sentences. docs/sorting.md has the rules."""

from collections.abc import Iterator
from typing import Any

from grokscope.results import at_least, percent
from grokscope.tasks.sorting.analysis.result import SortingAnalysis, SortingHead
from grokscope.tasks.sorting.lists import TOO_FEW, ListSampler

SORTS = 0.9
"""The share of lists from which a model counts as sorting."""

_ORDERING, _NEEDED = 0.5, 0.5
_HARD = 0.99


def conclude(analysis: SortingAnalysis, sampler: ListSampler) -> dict[str, Any]:
    best = max(analysis.heads, key=lambda head: head.ordering_score, default=None)
    explained = analysis.accuracy.list >= SORTS and any(map(is_ordering, analysis.heads))
    reason = analysis.certificate.reason
    return {
        "explained": explained,
        "headline": _headline(analysis, sampler, explained),
        "findings": [*_findings(analysis, best)],
        "warnings": [*_warnings(analysis)],
        "notes": [*analysis.notes, *([reason] if reason else [])],
    }


def is_ordering(head: SortingHead) -> bool:
    tried = head.interventions
    looks = max(head.ordering_score, head.top_share) >= _ORDERING
    return looks and tried.ablated <= _NEEDED * tried.intact


def _headline(analysis: SortingAnalysis, sampler: ListSampler, explained: bool) -> str:
    if table := analysis.zero_layer:
        return (
            f"With no layers the model cannot sort. It guesses {percent(table.accuracy)} of next "
            f"values, and the best possible is {percent(table.optimum)}."
        )
    lists = f"{percent(analysis.accuracy.list)} of {sampler}"
    if analysis.accuracy.list < SORTS:
        return f"The model does not sort reliably: it gets {lists}."
    how = "with an ordering head" if explained else "but no single ordering head accounts for it"
    return f"The model sorts {lists}, {how}."


def _findings(analysis: SortingAnalysis, best: SortingHead | None) -> Iterator[str]:
    accuracy = analysis.accuracy
    low, high = map(percent, accuracy.list_interval)
    yield (
        f"Greedy decoding sorts {percent(accuracy.list)} of {accuracy.lists:,} "
        f"{'unseen' if accuracy.held_out else 'random'} lists (95% interval {low} to {high}), and "
        f"gets {percent(accuracy.token)} of their values right."
    )
    if table := analysis.zero_layer:
        steps = [following - last for last, following in enumerate(table.successors[:-2])]
        yield (
            f"Told the right answer so far, it gets {percent(accuracy.teacher_forced)}. Of "
            f"{len(steps)} values, it follows {steps.count(1)} with the next larger one and "
            f"{steps.count(0)} with themselves."
        )
    if best:
        tried = best.interventions
        yield (
            f"Head {best.layer}.{best.head} has an ordering score of {best.ordering_score:.2f}, "
            f"where chance is {best.chance:.2f}. With its output replaced by its mean, the model "
            f"sorts {percent(tried.ablated)}; with the ideal pattern, "
            f"{percent(tried.ideal_pattern)}."
        )
    if (bound := analysis.certificate.lower_bound) is not None:
        found = analysis.certificate.counterexamples
        example = f" It fails on {found[0].given}, and writes {found[0].written}." if found else ""
        yield f"It provably sorts at least {at_least(bound)} of all lists.{example}"


def _warnings(analysis: SortingAnalysis) -> Iterator[str]:
    if analysis.accuracy.held_out is False:
        yield TOO_FEW
    for case in analysis.hard_cases if analysis.accuracy.list >= SORTS else ():
        if case.in_task and case.accuracy.value < _HARD:
            yield f"It sorts only {percent(case.accuracy.value)} of lists with {case.name}."
