"""Draw the README's picture from the run that `make run` makes."""

from pathlib import Path

import altair as alt

import grokscope as gs
from grokscope.report import charts
from grokscope.report.page import THEME

run = gs.train("S5")
similarity = charts.irreps_over_time(run.irrep_history, run.analysis, "logit_similarity")
picture = alt.hconcat(charts.accuracies(run.history), similarity, spacing=30)
picture = picture.resolve_scale(color="independent", strokeDash="independent")
picture.configure(**THEME | {"font": "sans-serif"}).save(
    Path(__file__).with_suffix(".png"), scale_factor=1.5
)
