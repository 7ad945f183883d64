"""Draw the pictures of docs/findings.md, from the runs in reproduction/ and the accounts' table."""

from pathlib import Path

import grokscope as gs
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.results import Estimate

DOCS = Path(__file__).parents[1]
PICTURES = {
    "words": "conjugation",
    "running": "state_irreps",
    "lottery": "rates",
    "heads": "accuracy_without_head",
}

done = gs.reproduce(*(f"findings-{name}" for name in PICTURES), train=False)
for name, figure in PICTURES.items():
    done.figures[f"findings-{name}-{figure}"].save(DOCS / "findings" / f"{name}.svg", width="page")

lines = (DOCS / "results" / "accounts.md").read_text("utf-8").splitlines()
rows = [line.split(" | ") for line in lines if line.startswith("| `")]
shares = {
    row[0].strip("| `"): Estimate(value=float(row[5].rstrip("%")) / 100, interval=None, count=1)
    for row in rows
}
plot = charts.dots(shares, ("Model", "Share of the logits that rank-one neurons predict"), "%")
Figure("neurons", plot, "").save(DOCS / "findings" / "neurons.svg", width="page")
