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
    measured = [one for one in checks.steps if one.interchange is not None]
    shares = _range([one.interchange or 0 for one in measured])
    controls = [one.control for one in measured if one.control is not None]
    control = f"after a random change: {_range(controls)}" if controls else _NO_CONTROL
    text = (
        "With a variable swapped in from another input, the network changes its answer as the "
        f"program does in {shares} of cases ({control})."
    )
    if weak := [one.name for one in checks.steps if not one.is_confirmed]:
        text += f" Not confirmed inside the network: {', '.join(weak)}."
    return text


def method(checks: Checks, summary: str) -> str:
    """State it as the network's method only if the network follows every swap."""
    doubt = "A program gives its answers, but is not confirmed inside it: "
    is_sure = checks.is_confirmed or not checks.steps
    return summary if is_sure else doubt + summary[0].lower() + summary[1:]


def evidence(checks: Checks) -> str:
    """Say both in one short sentence each, for the summary."""
    if not checks.steps:
        return f"{agreement(checks)} {_NO_VARIABLE}"
    measured = [one for one in checks.steps if one.interchange is not None]
    shares = _range([one.interchange or 0 for one in measured])
    controls = [one.control for one in measured if one.control is not None]
    control = f"after a random change: {_range(controls)}" if controls else _NO_CONTROL
    return (
        f"{agreement(checks)} Given a variable's value from another input, the network follows "
        f"the program in {shares} of cases ({control})."
    )


def _range(shares: list[float]) -> str:
    return " to ".join(dict.fromkeys([percent(min(shares)), percent(max(shares))]))
