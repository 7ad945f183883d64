"""The irreps in the summary: how a network on a table works, and how sure that is."""

from grokscope.analyses.base import Claims
from grokscope.analyses.behaviour.performance import accuracy_text
from grokscope.analyses.irreps.circuit import Circuit
from grokscope.analyses.irreps.pages.notation import positions
from grokscope.analyses.irreps.parts.parts import find_parts
from grokscope.analyses.irreps.parts.verdict import explains_action
from grokscope.analyses.irreps.results.parts import TableAnalysis
from grokscope.analyses.irreps.results.whole import Analysis, Obstacle
from grokscope.analyses.irreps.wording import OBSTACLES, Wording, listing
from grokscope.results import LEARNED, percent
from grokscope.tables.table import Table

_NAMED = 6  # irreps, beyond which they are only counted
_IRREPS = "irreps (ways to write elements as matrices that multiply as they do)"


def of_whole_group(claims: Claims, result: Analysis, circuit: Circuit) -> Claims:
    """Add the short answers to the claims about a network on a whole group."""
    usage, used = result.usage, result.used_irreps
    if not used:
        is_open = result.outcome in LEARNED and not result.explained
        return claims._replace(how=_untold(usage.obstacle) if is_open else "")
    is_cyclic = positions(circuit.group) is not None
    if is_cyclic:
        how, noun = _adds_angles(result, circuit), "angles"
    else:
        names = f": {listing([*map(circuit.wording.label, used)])}" * (len(used) <= _NAMED)
        how = (
            f"It uses {len(used)} of the {len(result.irreps)} {_IRREPS} of {result.group}{names}. "
            "The answer whose matrices best match the product of a's and b's wins."
        )
        noun = "irreps"
    if result.heads:
        how = f"Attention brings a and b to one position. {how}"
    place = "last hidden layer" if usage.place == "hidden" else "scores"
    sure = (
        f"With only those {noun} left in its {place}, it gets "
        f"{accuracy_text(usage.kept.accuracy.all)} of {result.order**2:,} pairs right, and without "
        f"them {percent(usage.removed.accuracy.all)}"
    )
    if both := usage.removed_and_skip:
        sure += f" ({percent(both.accuracy.all)} if the path around that layer is cut too)"
    return claims._replace(how=how, sure=f"{sure}.")


def of_parts(claims: Claims, result: TableAnalysis, table: Table) -> Claims:
    """Add the short answers to the claims about the groups that lie inside a table."""
    if result.outcome not in LEARNED:
        return claims
    passed, action = [one for one in result.groups if not one.logits.obstacle], result.action
    if not result.used_irreps:
        if result.explained:  # by another analysis
            return claims
        if not result.groups:
            return claims._replace(how="We could not tell: our tests found no group in the table.")
        obstacle = result.groups[0].logits.obstacle
        few = "We could not tell, because our tests cover under half of its answers."
        return claims._replace(how=_untold(obstacle) if obstacle else few)
    first = result.groups[0]
    used = Wording.in_table(table, find_parts(table)[0].group).phrase(result.used_irreps)
    if action and explains_action(action, result.structure.kind):
        return claims._replace(
            how=f"It writes {action.element} as a matrix and {action.point} as a vector, and each "
            f"neuron computes one term of their product. Of the {_IRREPS}, it uses {used}.",
            sure=f"That account alone gets {accuracy_text(action.kept_accuracy)} right. Without "
            f"the matrices, the network gets {percent(action.removed_accuracy.element)}.",
        )
    fit, unknown = first.logits, ["The steps inside its neurons are not traced."]
    if result.structure.kind == "monoid":
        how = (
            "The table is made of groups, within which every product can be undone. In "
            f"{len(passed)} of them it scores the answers through a few {_IRREPS}."
        )
        unknown.append("How it chooses the group is not explained.")
    else:
        how = (
            f"The answers form the group {first.group}. Of its {_IRREPS}, the network uses {used}. "
            "The answer whose matrices best match the result's wins."
        )
    sure = (
        f"In {first.group}, those irreps' part of its scores alone gets "
        f"{accuracy_text(fit.kept_accuracy)} of {fit.sample:,} examples right, and the rest "
        f"{percent(fit.removed_accuracy)}."
    )
    return claims._replace(how=how, sure=sure, unknown=unknown)


def _untold(obstacle: Obstacle | None) -> str:
    return f"We could not tell, because {OBSTACLES[obstacle or 'insufficient']}."


def _adds_angles(result: Analysis, circuit: Circuit) -> str:
    count, variable = len(result.used_irreps), circuit.wording.variable
    circles = "a circle" if count == 1 else f"each of {count} circles"
    each = "each input"
    if variable == "the discrete logarithm":
        each = "each input's logarithm (its exponent, as a power of one fixed number)"
    elif variable or result.task != result.group:
        each = f"each input, renumbered so that the task is addition mod {result.order},"
    return (
        f"It turns {each} into an angle on {circles}, combines the angles of a and b on each, and "
        "picks the answer whose angles match best."
    )
