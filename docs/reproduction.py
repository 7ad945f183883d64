"""Fill the tables of reproduction.md and draw its pictures, from the runs in reproduction/."""

import re
from pathlib import Path

import altair as alt

import grokscope as gs
from grokscope.papers.result import grid
from grokscope.report.style import THEME

PAGE = Path(__file__).with_suffix(".md")
MARKS = {"agrees": "yes", "differs": "**no**", "not comparable": "", "not run": "not run"}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def points(done, names, *, cells=False):
    rows = []
    for one in (one for one in done.analysis.recipes if re.fullmatch(names, one.name)):
        claims = [claim for claim in one.claims if cells or not claim.row]
        for i, claim in enumerate(claims):
            what = f"{claim.row}: {claim.what}" if claim.row else claim.what
            name = one.name.partition("-")[2] * (i == 0)
            rows.append([name, what, claim.printed, claim.ours or "", MARKS[claim.status]])
        if counted := [claim.status for claim in one.claims if claim not in claims]:
            rows.append(
                ["", "Cells that agree", "", f"{counted.count('agrees')} of {len(counted)}", ""]
            )
    return table(["Recipe", "Point", "Printed", "Ours", "Agrees"], rows)


def cell(claim):
    ours, printed = claim.ours, claim.printed
    if claim.what == "Key irreps":
        ours, printed = (set(text.split(", ")) for text in (ours, printed))
        ours, printed = len(ours), f"{len(printed)}, of which {len(ours & printed)} shared"
    return f"{f'**{ours}**' if claim.status == 'differs' else ours} ({printed})"


def rows(done, name, columns):
    (recipe,) = (one for one in done.analysis.recipes if one.name == name)
    finished = {label: row for label, row in grid(recipe.claims).items() if row["W_a"].ours}
    lines = [[label, *(cell(row[name]) for name in columns)] for label, row in finished.items()]
    return table(["Run", *columns], lines)


def draw(name, done, *figures):
    picture = alt.hconcat(*(done.figures[one].chart for one in figures), spacing=30)
    picture = picture.resolve_scale(color="independent", strokeDash="independent")
    picture.configure(**THEME | {"font": "sans-serif"}).save(
        PAGE.with_name(f"{name}.png"), scale_factor=1.2
    )


paper = gs.reproduce("all", preset="paper", train=False)
quick = gs.reproduce("groups", preset="quick", train=False)
shares = ["W_a", "W_U", "Hidden", "ρ(ab)", "Test loss", "Excluded", "Restricted"]
blocks = {
    "mainline": points(paper, "groups-(mainline|table-[12]|figure-([3-69]|1[012356]))", cells=True),
    "table-5": rows(paper, "groups-table-5", ["Key irreps", "Logits", *shares]),
    "table-6": rows(paper, "groups-table-6", ["Key irreps", "Logits", *shares]),
    "seeds": points(quick, "groups-(figure-([278]|14)|crossed-seeds|certificates)"),
    "table-3": rows(quick, "groups-table-3", shares),
    "sorting": points(paper, "sorting-.*"),
}
text = PAGE.read_text("utf-8")
for name, block in blocks.items():
    start, _, rest = text.partition(f"<!-- {name} -->\n")
    text = f"{start}<!-- {name} -->\n{block}\n{rest[rest.index('<!-- end -->') :]}"
PAGE.write_text(text, "utf-8")
draw("mainline", paper, "groups-figure-4-logit_similarity", "groups-figure-6-progress")
draw(
    "sorting",
    paper,
    "sorting-figure-1-qk-0.0-raw",
    "sorting-figure-2-ours",
    "sorting-figure-6-ours",
)
