"""A sorter's analysis in sentences. docs/reference/sorting.md has the rules."""

import itertools
from collections.abc import Iterator

from grokscope.analyses.base import Claims
from grokscope.analyses.behaviour.outcome import Performance, find_outcome
from grokscope.analyses.sorting.ordering import NEEDED
from grokscope.analyses.sorting.result import (
    Accuracy,
    HeadRole,
    Sharing,
    SortingAnalysis,
    SortingHead,
)
from grokscope.results import LEARNED, Outcome, Rate, percent
from grokscope.tasks.sequences.sorting.lists import TOO_FEW, ListSampler
from grokscope.tasks.sequences.sorting.sorter import ForwardPass

_ORDERING = 0.5
_HARD = 0.99


def outcome_of(accuracy: Accuracy, sampler: ListSampler, forward_pass: ForwardPass) -> Outcome:
    rate = Rate(value=accuracy.list, interval=accuracy.list_interval, count=accuracy.lists)
    outcome = find_outcome(
        Performance(
            rate.value,
            chance=sampler.values ** -sampler.lengths[0],
            train=rate.value if accuracy.held_out is False else None,
            test=rate.value if accuracy.unseen else None,
            unseen=accuracy.unseen,
            answers=accuracy.teacher_forced,
        )
    )
    return "undecided" if forward_pass == "assumed" and outcome not in LEARNED else outcome


def scope(analysis: SortingAnalysis) -> str:
    """Name the lists that the task, and so a proof, covers."""
    lengths = " to ".join(map(str, sorted({analysis.min_length, analysis.length})))
    repeats = "with repeats allowed" if analysis.repeats else "without repeats"
    return f"lists of {lengths} from {analysis.values} values ({repeats})"


def conclude(analysis: SortingAnalysis) -> Claims:
    best = max(analysis.heads, key=_score, default=None)
    headline = _headline(analysis, analysis.explained)
    claims = Claims([*_findings(analysis, best)], [*_warnings(analysis)], headline=headline)
    if analysis.outcome not in LEARNED:
        return claims
    accuracy = analysis.accuracy
    tested = f"{accuracy.lists:,} {'unseen' if accuracy.held_out else 'random'}"
    learned = f"The model sorts {percent(accuracy.list)} of {tested} {scope(analysis)}."
    ordering = max(filter(is_ordering, analysis.heads), key=_score, default=None)
    longer = analysis.lengths.verdict if analysis.lengths else ""
    return claims._replace(
        headline=f"{headline} {longer}".strip(),
        learned=f"{learned} {longer}".strip(),
        how=_how(analysis, ordering),
        sure=_sure(ordering) if ordering else "",
    )


def _score(head: SortingHead) -> float:
    return head.ordering_score


def _how(analysis: SortingAnalysis, ordering: SortingHead | None) -> str:
    head = "attention head (a part that picks which earlier numbers to read)"
    looks = "looks most at the smallest number still to be written"
    if analysis.sharing and analysis.sharing.kind == "split":
        return f"Each {head} copies its own share of the values to the answer, when they are due."
    if ordering:
        return f"For each place in the answer, an {head} {looks}."
    if analysis.explained:  # by another analysis
        return ""
    if analysis.forward_pass == "different":
        return "We could not tell, because we could not rebuild the model from its weights."
    return f"We could not tell: we found no {head} that is needed and {looks}."


def _sure(head: SortingHead) -> str:
    return (
        f"The number that is due next gets {percent(head.ordering_score)} of a head's attention "
        f"({percent(head.chance)} by chance). With that head's output replaced by its mean, the "
        f"model sorts {percent(head.interventions.ablated)} of {head.lists:,} lists."
    )


def is_ordering(head: SortingHead) -> bool:
    tried = head.interventions
    looks = max(head.ordering_score, head.top_share) >= _ORDERING
    return looks and tried.ablated <= NEEDED * tried.intact


def _headline(analysis: SortingAnalysis, explained: bool) -> str:
    if table := analysis.zero_layer:
        return (
            f"With no layers the model cannot sort. Given the right answer so far, it "
            f"guesses {percent(table.accuracy)} of next values, and the best possible is "
            f"{percent(table.optimum)}."
        )
    lists = f"{_share_sorted(analysis)} {scope(analysis)}"
    if analysis.outcome in LEARNED:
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
    if analysis.certificate.lower_bound == 1:
        return "100% of"
    if 0 < accuracy.list < 1:
        return f"{percent(accuracy.list)} of {accuracy.lists:,} tested"
    return f"{'all' if accuracy.list else 'none of'} {accuracy.lists:,} tested"


def _mechanism(analysis: SortingAnalysis, explained: bool) -> str:
    if analysis.forward_pass == "different":
        return "but we could not tell how, because we could not rebuild it from its weights"
    if not explained:
        return "but we could not tell how, because no single ordering head passes our test"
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
            f"Head {best.layer}.{best.head} has an ordering score of {best.ordering_score:.2f} on "
            f"{best.lists:,} lists, given the right answer so far, where chance is "
            f"{best.chance:.2f}. With its output replaced by its mean, the model sorts "
            f"{percent(tried.ablated)} of them; with the ideal pattern, "
            f"{percent(tried.ideal_pattern)}."
        )
    if analysis.sharing:
        yield from _sharing(analysis.sharing, analysis.values)
    for case in analysis.hard_cases if analysis.outcome in LEARNED else ():
        if not case.in_task:
            yield (
                f"Of {case.accuracy.count:,} lists with {case.name}, which lie outside that task, "
                f"it sorts {percent(case.accuracy.value)}."
            )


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
            f"leaves {percent(left)} of those right, given the right answer so far."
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
    if analysis.accuracy.held_out is False and not analysis.accuracy.unseen:
        yield TOO_FEW
    for case in analysis.hard_cases if analysis.outcome in LEARNED else ():
        if case.in_task and case.accuracy.value < _HARD:
            share, count = percent(case.accuracy.value), case.accuracy.count
            yield f"It sorts only {share} of {count:,} lists with {case.name}."
