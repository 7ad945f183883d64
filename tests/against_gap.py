"""Compare irreps and subgroups with GAP's, for every group below an order, randomly relabelled.

python tests/against_gap.py [ORDER]
"""

import json
import subprocess
import sys
from collections import Counter

from helpers import relabelled

import grokscope as gs

_SCRIPT = """
SetPrintFormattingStatus("*stdout*", false);;
for id in {ids} do
    G := SmallGroup(id);; T := CharacterTable(G);;
    classes := List(ConjugacyClassesSubgroups(G), c -> [Size(Representative(c)), Size(c)]);;
    Print([id, MultiplicationTable(AsSSortedList(G)) - 1, List(Irr(T), Degree), Indicator(T, 2),
        classes], "\\n");
od;
QUIT;
"""


def ask(ids):
    """For each [order, index] in this GAP expression: its table, and what GAP makes of it."""
    command = ["gap", "-q", "-b", "--quitonbreak"]
    script = _SCRIPT.format(ids=ids)
    done = subprocess.run(command, input=script, capture_output=True, text=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("[")]


def disagreements(answers):
    for seed, (small_id, table, degrees, indicators, classes) in enumerate(answers):
        group, _ = relabelled(gs.group(table), seed)
        # A real irrep is one complex irrep of real type, a conjugate pair, or one taken twice.
        ours = Counter()
        for irrep in group.irreps:
            indicator = {"real": 1, "complex": 0, "quaternionic": -1}[irrep.type]
            degree = irrep.matrices.shape[1] // (1 if indicator == 1 else 2)
            ours[degree, indicator] += 2 if indicator == 0 else 1
        if ours != Counter(zip(degrees, indicators, strict=True)):
            yield f"{small_id}: irreps"
        if sorted([c[0].order, len(c)] for c in group.subgroup_classes) != sorted(classes):
            yield f"{small_id}: subgroups"


if __name__ == "__main__":
    below = int(sys.argv[1]) if sys.argv[1:] else 64
    answers = ask(
        f"Concatenation(List([1..{below - 1}], n -> List([1..NrSmallGroups(n)], i -> [n, i])))"
    )
    found = list(disagreements(answers))
    print(*found, f"{len(answers)} groups, {len(found)} disagreements.", sep="\n")
    sys.exit(bool(found))
