"""`SmallGroup(n,i)`, from the GAP program's library."""

import json
import re
import shutil
import subprocess

import numpy as np

from grokscope.errors import GrokscopeError
from grokscope.groups.cayley import Cayley, table_from_rows

_INSTALL = (
    "On Debian or Ubuntu: apt install gap-core gap-smallgrp. Elsewhere see gap-system.org, and put "
    "`gap` on the PATH."
)
_TIMEOUT_SECONDS = 120

# Printing only the generators' rows is far quicker than the whole table.
_SCRIPT = """
SetPrintFormattingStatus("*stdout*", false);;
if LoadPackage("smallgrp") = fail then Print("answer: no library\\n");
elif not SmallGroupsAvailable({n}) then Print("answer: no order\\n");
elif {i} > NrSmallGroups({n}) then Print("answer: only ", NrSmallGroups({n}), "\\n");
else
    G := SmallGroup({n}, {i});; L := AsSSortedList(G);;
    rows := List(GeneratorsOfGroup(G), s -> List(L, x -> PositionSorted(L, s * x) - 1));;
    Print("answer: [", Position(L, One(G)) - 1, ", [");
    lists := List(rows, row -> Concatenation("[", JoinStringsWithSeparator(row), "]"));;
    Print(JoinStringsWithSeparator(lists));
    Print("]]\\n");
fi;
QUIT;
"""


def small_group(n: int, i: int) -> Cayley:
    """Fetch a group from GAP. Elements are in GAP's sorted order, and are labelled from 1."""
    name = f"SmallGroup({n},{i})"
    answer = _run_gap(_SCRIPT.format(n=int(n), i=int(i)), name)
    if answer == "no library":
        raise GrokscopeError(f"{name} needs GAP's SmallGrp package. {_INSTALL}")
    if answer == "no order":
        raise GrokscopeError(
            f"GAP's library lacks the groups of order {n}. Give generators instead."
        )
    if answer.startswith("only "):
        raise GrokscopeError(f"There is no {name}: the groups of order {n} end at {answer[5:]}.")
    identity, rows = json.loads(answer)
    table = table_from_rows(n, identity, [np.array(row) for row in rows])
    return Cayley(table, [str(g + 1) for g in range(n)])


def _run_gap(script: str, name: str) -> str:
    """Run a GAP script, and return what it prints after "answer: "."""
    if not (program := shutil.which("gap")):
        raise GrokscopeError(f"{name} needs the GAP program, which is not installed. {_INSTALL}")
    command = [program, "-q", "-b", "-r", "--quitonbreak"]
    try:
        done = subprocess.run(
            command,
            input=script,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise GrokscopeError(f"GAP did not give {name}: {error}.") from None
    if not (answer := re.search(r"^answer: (.*)\n", done.stdout, re.MULTILINE)):
        output = " ".join((done.stderr + done.stdout).split())[:200]
        raise GrokscopeError(f"GAP did not give {name}. It said: {output!r}. {_INSTALL}")
    return answer[1]
