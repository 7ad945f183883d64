"""The known analyses, in the order in which they run and speak."""

import pkgutil

from grokscope.analyses.base import Analyser
from grokscope.tasks.base import Task

_CLASSES: dict[str, str] = {}


def register(name: str, path: str) -> None:
    """Add an analysis, given as `module:Class`."""
    _CLASSES[name] = path


register("table_behaviour", "grokscope.analyses.behaviour.tables:TableBehaviour")
register("sequence_behaviour", "grokscope.analyses.behaviour.sequences:SequenceBehaviour")
register("lengths", "grokscope.analyses.behaviour.lengths:LongerInputs")
register("running_products", "grokscope.analyses.behaviour.running:RunningProducts")
register("irreps_in_states", "grokscope.analyses.irreps.analysers.states:IrrepsInStates")
register("irreps", "grokscope.analyses.irreps.analysers.whole:Irreps")
register("layers", "grokscope.analyses.irreps.analysers.layers:LayerShares")
register("accounts", "grokscope.analyses.irreps.analysers.accounts:Accounts")
register("irreps_in_parts", "grokscope.analyses.irreps.analysers.parts:IrrepsInParts")
register("ordering_heads", "grokscope.analyses.sorting.analyser:OrderingHeads")
register("ordering_in_examples", "grokscope.analyses.sorting.in_examples:OrderingHeadsInExamples")
register("heads", "grokscope.analyses.heads.analyser:HeadRoles")
register("group_proof", "grokscope.analyses.proofs.groups.analyser:GroupProof")
register("sorter_proof", "grokscope.analyses.proofs.sorters.analyser:SorterProof")
register("paths", "grokscope.analyses.paths.analyser:PrunedPaths")
register("program", "grokscope.analyses.programs.analyser:Programs")
register("route", "grokscope.analyses.programs.tables.route:Routes")
register("machine", "grokscope.analyses.programs.machines.analyser:StateMachines")
register("attention", "grokscope.analyses.attention:AttentionPatterns")


def analysers_for(task: Task) -> dict[str, Analyser]:
    """Return the analyses that this task has the structure for, by name."""
    every = {name: pkgutil.resolve_name(path)() for name, path in _CLASSES.items()}
    return {name: one for name, one in every.items() if one.needs(task)}
