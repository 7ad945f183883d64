"""The sentences that say how far a program was checked."""

from grokscope.analyses.programs.result import Checks
from grokscope.results import percent

_NO_VARIABLE = "It has no variable to look for inside the network."
_NO_CONTROL = "its layers have no room for a control"


def agreement(checks: Checks) -> str:
    kind = "fresh inputs" if checks.are_fresh else "inputs, some of which it was fitted to"
    text = (
        f"The program gives the network's answer on {percent(checks.agreement)} of "
        f"{checks.examples:,} {kind}"
    )
    if checks.agreement_longer is not None:
        text += (
            f", and on {percent(checks.agreement_longer)} of {checks.examples_longer:,} longer ones"
        )
    scope = f" Nothing is claimed beyond {checks.longest} tokens." if checks.longest else ""
    return f"{text}.{scope}"


def interchange(checks: Checks) -> str:
    if not checks.steps:
        return _NO_VARIABLE
    if not (measured := [one for one in checks.steps if one.interchange is not None]):
        return "Too few swaps of its variables change an answer to test them inside the network."
    shares = _range([one.interchange or 0 for one in measured])
    controls = [one.control for one in measured if one.control is not None]
    control = (
        f"with a random change to the network: {_range(controls)}" if controls else _NO_CONTROL
    )
    weak = ", ".join(f"`{one.name}`" for one in checks.steps if not one.is_confirmed)
    return (
        "Swapping one of its variables for another input's changes the program's answer and the "
        f"network's alike in {shares} of cases ({control})."
    ) + f" Not confirmed: {weak}." * bool(weak)


def method(checks: Checks, summary: str) -> str:
    """State it as the network's method only if the network follows every swap."""
    doubt = "A program gives its answers, but is not confirmed inside it: "
    is_sure = checks.is_confirmed or not checks.steps
    return summary if is_sure else doubt + summary[0].lower() + summary[1:]


def evidence(checks: Checks) -> str:
    return f"{agreement(checks)} {interchange(checks)}"


def _range(shares: list[float]) -> str:
    return " to ".join(dict.fromkeys([percent(min(shares)), percent(max(shares))]))
