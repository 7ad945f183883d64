"""A sorter's analysis in sentences. docs/sorting.md has the rules."""

import itertools
from collections.abc import Iterator
from typing import Any

from grokscope.results import at_least, percent
from grokscope.tasks.sorting.analysis.ordering import NEEDED
from grokscope.tasks.sorting.analysis.result import HeadRole, Sharing, SortingAnalysis, SortingHead
from grokscope.tasks.sorting.lists import TOO_FEW, ListSampler

SORTS = 0.9
"""The share of lists from which a model counts as sorting."""

_ORDERING = 0.5
_HARD = 0.99


def conclude(analysis: SortingAnalysis, sampler: ListSampler) -> dict[str, Any]:
    best = max(analysis.heads, key=lambda head: head.ordering_score, default=None)
    is_split = analysis.sharing is not None and analysis.sharing.kind == "split"
    has_mechanism = is_split or any(map(is_ordering, analysis.heads))
    explained = analysis.accuracy.list >= SORTS and has_mechanism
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
    return looks and tried.ablated <= NEEDED * tried.intact


def _headline(analysis: SortingAnalysis, sampler: ListSampler, explained: bool) -> str:
    if table := analysis.zero_layer:
        return (
            f"With no layers the model cannot sort. It guesses {percent(table.accuracy)} of next "
            f"values, and the best possible is {percent(table.optimum)}."
        )
    lists = f"{_share_sorted(analysis)} {sampler}"
    if analysis.accuracy.list >= SORTS:
        return f"The model sorts {lists}, {_mechanism(analysis, explained)}."
    if analysis.forward_pass == "assumed":
        return (
            "Could not tell whether the model sorts, because its forward pass had to be assumed. "
            f"With the usual one, its weights sort {lists}."
        )
    return f"The model does not sort reliably: it gets {lists}."


def _share_sorted(analysis: SortingAnalysis) -> str:
    """Return the words before "lists". A perfect sample does not make it 100% of all lists."""
    accuracy = analysis.accuracy
    if 0 < accuracy.list < 1 or analysis.certificate.lower_bound == 1:
        return f"{percent(accuracy.list)} of"
    return f"{'all' if accuracy.list else 'none of'} {accuracy.lists:,} tested"


def _mechanism(analysis: SortingAnalysis, explained: bool) -> str:
    if analysis.forward_pass == "different":
        return "but how it does so could not be analysed"
    if not explained:
        return "but no single ordering head accounts for it"
    kind = analysis.sharing.kind if analysis.sharing else None
    if kind in ("split", "partly split"):
        return f"with heads that {kind} the values between them"
    return "with an ordering head"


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
    if analysis.sharing:
        yield from _sharing(analysis.sharing, analysis.values)
    if (bound := analysis.certificate.lower_bound) is not None:
        found = analysis.certificate.counterexamples
        example = f" It fails on {found[0].given}, and writes {found[0].written}." if found else ""
        subject = (
            "With the assumed forward pass, it" if analysis.forward_pass == "assumed" else "It"
        )
        if bound:
            share = "all lists" if bound == 1 else f"at least {at_least(bound)} of all lists"
            yield f"{subject} provably sorts {share}.{example}"
        else:
            yield f"{subject} could not be proven to sort any share of all lists.{example}"


def _sharing(sharing: Sharing, values: int) -> Iterator[str]:
    yield " ".join(_role(head, sharing) for head in sharing.heads)
    if sharing.redundant or sharing.joint:
        yield (
            f"Of the {values} values, {len(sharing.redundant)} can do without any one head, and "
            f"{len(sharing.joint)} need more than one."
        )


def _role(head: HeadRole, sharing: Sharing) -> str:
    name = f"Head 0.{head.head}"
    if head.values:
        left = sum(head.ablated[value] or 0 for value in head.values) / len(head.values)
        return (
            f"{name} copies, and is the one head needed for {_ranges(head.values)}: ablating it "
            f"leaves {percent(left)} of those right."
        )
    return {
        "copies": f"{name} copies, but no value depends on it alone.",
        "suppresses copies": f"{name} suppresses copies: it attends to the next value and lowers "
        f"its logit, and ablating it cuts the entropy from {sharing.entropy:.2g} to "
        f"{head.ablated_entropy:.2g} nats.",
        "idle": f"{name} hardly copies, and ablating it hardly changes the accuracy.",
        "unclear": f"{name} has an effect that is not confirmed as copying or as suppression.",
    }[head.role]


def _ranges(values: list[int]) -> str:
    """Write sorted values as in "0-5, 11"."""
    groups = itertools.groupby(enumerate(values), lambda pair: pair[1] - pair[0])
    runs = ([value for _, value in group] for _, group in groups)
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _warnings(analysis: SortingAnalysis) -> Iterator[str]:
    if analysis.accuracy.held_out is False:
        yield TOO_FEW
    for case in analysis.hard_cases if analysis.accuracy.list >= SORTS else ():
        if case.in_task and case.accuracy.value < _HARD:
            yield f"It sorts only {percent(case.accuracy.value)} of lists with {case.name}."
