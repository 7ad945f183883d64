"""The papers' larger tables, digit for digit as their authors printed them, errors included."""

from importlib.resources import files

import pandas as pd


def table(name: str) -> pd.DataFrame:
    """Every cell is text, and empty where the paper has nothing."""
    with files(__name__).joinpath(f"{name}.csv").open(encoding="utf-8") as file:
        return pd.read_csv(file, dtype=str, keep_default_na=False)
