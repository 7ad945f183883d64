"""Fill docs/results/reproduction.md and draw two pictures in docs/, from the runs in reproduction/.

Rows whose runs are missing are left as they are, so that the work can be spread over machines.
"""

import re
from functools import partial
from pathlib import Path

import altair as alt

import grokscope as gs
from grokscope.figures.style import THEME
from grokscope.papers.result import grid

DOCS = Path(__file__).parents[1]
PAGE = DOCS / "results" / "reproduction.md"
MARKS = {"agrees": "yes", "differs": "**no**", "not comparable": "", "not run": "not run"}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def points(old, done, names, *, cells=False):
    recipes, lines = [one for one in done.analysis.recipes if re.fullmatch(names, one.name)], []
    if not all(one.runs for one in recipes):
        return old
    for one in sorted(recipes, key=lambda one: one.name != "groups-mainline"):
        claims = [claim for claim in one.claims if cells or not claim.row]
        for i, claim in enumerate(claims):
            what = f"{claim.row}: {claim.what}" if claim.row else claim.what
            name = one.name.partition("-")[2] * (i == 0)
            lines.append([name, what, claim.printed, claim.ours or "", MARKS[claim.status]])
        if counted := [claim.status for claim in one.claims if claim not in claims]:
            lines.append(
                ["", "Cells that agree", "", f"{counted.count('agrees')} of {len(counted)}", ""]
            )
    return table(["Recipe", "Point", "Printed", "Ours", "Agrees"], lines)


def cell(claim):
    ours, printed = claim.ours or "not run", claim.printed
    if printed == "not given":
        return ours
    if claim.what == "Key irreps":
        ours, printed = (set(text.split(", ")) for text in (ours, printed))
        ours, printed = len(ours), f"{len(printed)}, of which {len(ours & printed)} shared"
    return f"{f'**{ours}**' if claim.status == 'differs' else ours} ({printed})"


def rows(old, done, name, columns):
    def which(label):  # of table 3's rows, whatever their number of seeds
        return re.sub(r", \d seeds?$", "", label)

    (recipe,) = (one for one in done.analysis.recipes if one.name == name)
    kept = (line[2:-2].split(" | ") for line in old.splitlines()[2:])
    found, runs = {which(line[0]): line for line in kept}, grid(recipe.claims)
    for label, row in runs.items():
        if row["W_a"].ours:
            found[which(label)] = [label, *(cell(row[name]) for name in columns)]
    lines = [found[one] for one in map(which, runs) if one in found]
    return table(["Run", *columns], lines) if lines else ""


def everything(old, done, name):
    """A recipe's note, its table if it has one, and its other points."""
    (recipe,) = (one for one in done.analysis.recipes if one.name == name)
    if not recipe.runs:
        return old
    parts = [" ".join(recipe.notes) + "\n"]
    if cells := grid(recipe.claims):
        columns = [*dict.fromkeys(what for row in cells.values() for what in row)]
        lines = [
            [f"`{label}`" if "*" in label or "mod" in label else label]
            + [cell(row[what]) if what in row else "" for what in columns]
            for label, row in cells.items()
        ]
        parts.append(table(["", *columns], lines))
    if others := [claim for claim in recipe.claims if not claim.row]:
        lines = [[one.what, one.printed, one.ours or "", MARKS[one.status]] for one in others]
        parts.append(table(["Point", "Printed", "Ours", "Agrees"], lines))
    return "\n".join(parts)


def draw(name, done, *figures):
    if not all(one in done.figures for one in figures):
        return
    picture = alt.hconcat(*(done.figures[one].chart for one in figures), spacing=30)
    picture = picture.resolve_scale(color="independent", strokeDash="independent")
    picture.configure(**THEME | {"font": "sans-serif"}).save(DOCS / f"{name}.png", scale_factor=1.2)


paper = gs.reproduce("all", preset="paper", train=False)
quick = gs.reproduce("all", preset="quick", train=False)
shares = ["W_a", "W_U", "Hidden", "ρ(ab)", "Test loss", "Excluded", "Restricted"]
mainline = "groups-(mainline|table-[12]|figure-([3-69]|1[012356]))"
blocks = {
    "mainline": lambda old: points(old, paper, mainline, cells=True),
    "table-5": lambda old: rows(old, paper, "groups-table-5", ["Key irreps", "Logits", *shares]),
    "table-6": lambda old: rows(old, paper, "groups-table-6", ["Key irreps", "Logits", *shares]),
    "seeds": lambda old: points(old, quick, "groups-(figure-[278]|crossed-seeds|certificates)"),
    "table-3": lambda old: rows(old, quick, "groups-table-3", shares),
    "sorting": lambda old: points(old, paper, "sorting-.*"),
}
for name in gs.recipes().index:
    if not name.startswith(("groups", "sorting")):
        blocks[name] = partial(everything, done=quick, name=name)
text = re.sub(
    r"<!-- (\S+) -->\n(.*?)\n?<!-- end -->",
    lambda match: f"<!-- {match[1]} -->\n{blocks[match[1]](match[2])}\n<!-- end -->",
    PAGE.read_text("utf-8"),
    flags=re.DOTALL,
)
PAGE.write_text(text, "utf-8")
draw("mainline", paper, "groups-figure-4-logit_similarity", "groups-figure-6-progress")
draw(
    "sorting",
    paper,
    "sorting-figure-1-qk-0.0-raw",
    "sorting-figure-2-ours",
    "sorting-figure-6-ours",
)
