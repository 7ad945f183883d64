"""What `grokscope reproduce` prints."""

from typing import TYPE_CHECKING

import grokscope as gs
from grokscope.cli.output import console, print_json, print_verdict
from grokscope.figures.terminal import plain_table

if TYPE_CHECKING:
    import pandas as pd

_MOST_ROWS = 30


def print_recipes(recipes: "pd.DataFrame", *, as_json: bool) -> None:
    rows = recipes.reset_index().to_dict("records")
    if as_json:
        print_json({"recipes": rows})
        return
    table = plain_table("recipe", "shows", right=["runs"])
    for row in rows:
        name = row["name"] + " *" * row["weights_suffice"]
        table.add_row(name, row["title"].partition(": ")[2], str(row["runs"]))
    out = console()
    out.print(table)
    out.print(
        "\nName some, a paper (their first word) or all. They share their runs, and "
        "--dry-run says what those cost on this machine. With a *, final weights suffice, so "
        "--authors can stand in."
    )


def print_reproduction(done: "gs.Reproduction", *, as_json: bool) -> None:
    analysis, report = done.analysis, done.path / "report.html"
    if as_json:
        print_json(analysis.model_dump() | {"path": str(done.path), "report": str(report)})
        return
    first, *others = analysis.recipes
    if others:
        table = plain_table("recipe", "finding", right=[])
        for one in analysis.recipes:
            table.add_row(one.name, one.verdict)
        print_verdict(analysis, [table], report)
        return
    claims = [claim for claim in first.claims if claim.ours]
    if len(claims) > _MOST_ROWS:
        claims = [claim for claim in claims if claim.status == "differs" or not claim.row]
    table = plain_table("point", "printed", "ours", "verdict", right=[])
    for claim in claims[:_MOST_ROWS]:
        what = f"{claim.row}: {claim.what}" if claim.row else claim.what
        table.add_row(what, claim.printed, claim.ours, claim.status)
    rest = ["The page has the rest."] * (table.row_count < len(first.claims))
    print_verdict(analysis, [*[table, *rest] * bool(claims), *first.notes], report)
