"""Recompute the table of docs/results/accounts.md.

    python docs/scripts/accounts.py FOLDER

FOLDER holds the runs of Chughtai et al.
"""

import sys
from pathlib import Path

import grokscope as gs
from grokscope.results import at_least, percent

ACCOUNTS = ("characters", "rho_sets", "cosets", "neurons", "symmetry")


def row(name, result):
    shares = {account.name: percent(max(account.logit_share, 0)) for account in result.accounts}
    bounds = at_least(result.certificate.idealised), at_least(result.certificate.lower_bound)
    (numbers,) = (one.parameters for one in result.accounts if one.name == "neurons")
    known = (shares.get(one, "\N{EN DASH}") for one in ACCOUNTS)
    cells = name, percent(result.accuracy.all), *known, f"{numbers:,}", *bounds
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    accounts = "Characters | ρ-sets | Cosets | Neurons | Ceiling"
    print(f"| Model | Accuracy | {accounts} | Numbers | Idealised | Proven |")
    print("|---" * 10 + "|")
    for folder in sorted(
        Path(sys.argv[1]).glob("*_MLP_*"), key=lambda path: ("S6" in path.name, path)
    ):
        row(f"`{folder.name}`", gs.analyze(folder, deep=True))


if __name__ == "__main__":
    main()
