"""Draw the README's picture from the run that `make run` makes."""

from pathlib import Path

import altair as alt

import grokscope as gs
from grokscope.report.style import THEME

figures = gs.train("S5").figures
picture = alt.hconcat(figures["accuracy"].chart, figures["logit_similarity"].chart, spacing=30)
picture = picture.resolve_scale(color="independent", strokeDash="independent")
picture.configure(**THEME | {"font": "sans-serif"}).save(
    Path(__file__).parents[1] / "grokking.png", scale_factor=1.5
)
