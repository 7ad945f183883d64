"""Recompute the tables of docs/results/errata.md.

    python docs/scripts/errata.py FOLDER [TABLE ...]

FOLDER holds the authors' runs. The tables are mainline, runs and by-hand.
"""

import sys
from pathlib import Path

import numpy as np
import torch

import grokscope as gs


def mainline(folder):
    study = gs.study(folder / "S5_MLP_seed2")
    result, shares = study.analysis, study.analysis.table()
    loss = {one.name: one.loss for one in result.ablations}
    clusters = {cluster.name: cluster for cluster in result.clusters}
    saved = torch.load(folder / "S5_MLP_seed2" / "model.pt", "cpu", weights_only=True)
    singular = torch.linalg.svdvals(saved["W_x"] @ saved["W"][:256])
    untrained = gs.study(gs.MLP(120, seed=2), group="S5", as_is=True).circuit.matrices("standard")
    memoriser = gs.analyze(folder / "S5_MLP_hidden_dim_64_seed1").loss
    neurons = {one.neuron: np.array(one.activations) for one in result.sign_circuits[0].neurons}
    key_only = loss["keep only the key characters"]
    without_5d = study.circuit.ablate(gs.remove("5d_b", at="logits")).all_loss.item()

    def signed(values):
        return ", ".join(f"{value:+.2f}" for value in values)

    def fall(after, before=result.loss.all):
        return f"{1 - after / before:.1%}"

    similarity, standard = shares.logit_similarity, clusters["standard"]
    yield "Figure", "Printed", "Recomputed"
    yield (
        "5.1: similarity of `sign`, `standard`",
        "0.509, 0.767",
        f"{similarity.sign:.3f}, {similarity.standard:.3f}",
    )
    yield "5.1: logit variance explained", "84.8%", f"{result.logit_fve:.1%}"
    yield (
        "5.1: fall in test loss with only the characters",
        "70%",
        f"{fall(key_only.test, result.loss.test)} ({fall(key_only.all)} on all pairs)",
    )
    yield (
        "5.2: rank of W_a",
        "16 + 1",
        f"{int((singular > singular[0] / 100).sum())}, at 1% of the top singular value",
    )
    yield (
        "Table 1: residual of W_U",
        "5.96%",
        f"{1 - shares.query('key').W_U.sum():.2%}, of which {shares.W_U.trivial:.2%} is `trivial`",
    )
    yield (
        "5.3: `sign`, `standard` and dead neurons",
        "7, 119, 2",
        ", ".join(str(len(clusters[name].neurons)) for name in ("sign", "standard", "dead")),
    )
    yield (
        "5.3: the same by their outputs",
        "identical",
        ", ".join(f"{len(c.by_output)} {name}" for name, c in clusters.items()),
    )
    yield "Table 2: residual of `standard`", "12.1%", f"{standard.fve.residual:.2%}"
    yield (
        "5.3: `sign` neurons' variance explained",
        "99.9%",
        f"{1 - clusters['sign'].fve.residual:.1%}",
    )
    yield (
        "5.3: MSE of the recovered ρ(ab)",
        "below 1e-8",
        f"{result.recoveries[1].mse:.1e}; untrained, {untrained.mse:.1e}",
    )
    yield "5.3: R² of a held-out probe for it", "not given", f"{result.recoveries[1].probe_r2:.2f}"
    yield (
        "5.5: fall in loss with only the key irreps in W_U",
        "12%",
        fall(loss["keep only the key irreps in W_U"].all),
    )
    yield (
        "5.5: train loss without the character of `standard`",
        "7.23",
        f"{loss['remove the character of standard'].train:.2f}",
    )
    yield (
        "5.5: loss without another character, `5d_b`",
        "improves",
        f"rises by {without_5d / result.loss.all - 1:.1%}",
    )
    yield (
        "D.1: restricted loss of a network that only memorised",
        "not given",
        f"{memoriser.restricted:.3f}; from unseen pairs, {memoriser.restricted_to_unseen:.1f}",
    )
    yield (
        "D.2: n₂ + n₈ + n₁₁₁ + n₁₁₃ at ++, +−, −+, −−",
        "2x sign(a) sign(b)",
        signed(sum(neurons[j] for j in (2, 8, 111, 113))),
    )
    yield (
        "D.2: n₂ + n₈ − n₁₁₁ − n₁₁₃",
        "not given",
        signed(neurons[2] + neurons[8] - neurons[111] - neurons[113]),
    )


def runs(folder):
    def key(result):
        return ", ".join(result.key_irreps)

    def embedding(result):
        return f"{result.table().query('key').W_a.sum():.2%}"

    def neurons(result):
        return f"{result.table().query('key').loc[:, 'hidden_a':'hidden_ab'].sum().sum():.2%}"

    def loss(name):
        return lambda result: f"{getattr(result.loss, name):.3g}"

    def skip(result):
        return f"{result.ablations[1].loss.all / result.loss.all:.1f} times the loss"

    yield "Run", "Figure", "Printed", "Recomputed"
    for name, figures in {
        "A5_MLP_seed1": [
            ("W_a explained", "98.52%", embedding),
            ("Restricted loss", "1.56e-06", loss("restricted")),
        ],
        "A5_T_seed1": [
            ("Key irreps", "3d_a, 3d_b", key),
            ("W_E explained", "94.62%", embedding),
            ("Restricted loss", "1.40e-03", loss("restricted")),
        ],
        "C113_MLP_seed1": [
            ("Neurons explained", "91.08%", neurons),
            ("Restricted loss", "9.84e-03", loss("restricted")),
        ],
        "C113_T_seed1": [("Restricted loss", "2.26e-02", loss("restricted"))],
        "C118_T_seed1": [
            ("Neurons explained", "94.81%", neurons),
            ("Restricted loss", "1.63e-03", loss("restricted")),
        ],
        "S6_T_seed1": [
            ("Test loss", "2.26e-06", loss("test")),
            ("Excluded loss", "531.31", loss("excluded")),
        ],
        "S5_T_seed1": [("Without the skip connection", "not utilised", skip)],
        "D61_T_seed1": [
            ("Test accuracy", "not given", lambda result: f"{result.accuracy.test:.1%}")
        ],
    }.items():
        result = gs.analyze(folder / name)
        yield from ((name, figure, printed, ours(result)) for figure, printed, ours in figures)


def by_hand(_):
    yield (
        "Weight of each character",
        "`standard`",
        "`standard_sign`",
        "`standard` and `sign`",
        "`standard_sign` and `sign`",
    )
    choices = [[name, *extra] for extra in ([], ["sign"]) for name in ("standard", "standard_sign")]
    for weight in 1, 2, 4:
        models = (gs.build_mlp("S5", dict.fromkeys(irreps, weight)) for irreps in choices)
        yield str(weight), *(f"{gs.analyze(model, group='S5').loss.all:.3g}" for model in models)


if __name__ == "__main__":
    tables = {"mainline": mainline, "runs": runs, "by-hand": by_hand}
    for table in sys.argv[2:] or tables:
        header, *rows = (f"| {' | '.join(row)} |" for row in tables[table](Path(sys.argv[1])))
        print(header, "|---" * (header.count("|") - 1) + "|", *rows, "", sep="\n")
