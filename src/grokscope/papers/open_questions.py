"""The experiments behind docs/findings.md. No paper prints values to compare them with."""

import statistics

import numpy as np
import torch

from grokscope.analyses.behaviour.table_circuit import TableCircuit
from grokscope.figures import charts
from grokscope.figures.figure import Figure
from grokscope.figures.labels import in_words
from grokscope.figures.style import BLUE, GREY
from grokscope.papers.agreement import claim, in_row, unprinted
from grokscope.papers.context import NotRunError, RecipeContext
from grokscope.papers.recipe import Findings, recipe
from grokscope.papers.request import SORT, RunRequest
from grokscope.results import Estimate, Rate, at_least, percent

_SWEEP = "findings"

_PAPERS_MLPS = [
    RunRequest(name, {"model": "mlp", "seed": seed})
    for name in ("C113", "C118", "D59", "D61", "S5", "S6", "A5")
    for seed in (1, 2)
]
_TICKETS = {
    (group, irrep, scale): [
        RunRequest(
            group,
            {
                "init_irrep": irrep,
                "init_irrep_scale": scale,
                "seed": seed,
                "steps": 600,
                "cycle": 600,
            },
            _SWEEP,
        )
        for seed in range(1, 13)
    ]
    for group, irrep in (("C53", "freq_7"), ("A5", "3d_a"))
    for scale in (0, 1, 4)
}
_GRU = RunRequest("running S4", {"model": "gru", "seed": 1}, _SWEEP)
_TRANSFORMER = RunRequest(
    "running S3",
    {
        "model": "transformer",
        "layers": 2,
        "d_model": 32,
        "d_head": 8,
        "d_mlp": 128,
        "length": 16,
        "lr": 0.003,
        "steps": 2500,
        "seed": 1,
    },
    _SWEEP,
)
_WORDS = [
    RunRequest(task, {"seed": seed}, _SWEEP)
    for task in ("a+b+c mod 23", "a*b*a^-1 in A5")
    for seed in (1, 2, 3)
]
_CONJUGATIONS = [RunRequest("a*b*a^-1 in S5", {"seed": seed}, _SWEEP) for seed in (1, 2, 3)]
_TWO_HEADS = RunRequest(SORT, {"heads": 2, "length": 10, "values": 51}, _SWEEP)


@recipe("Findings: the logits that each account predicts", *_PAPERS_MLPS, deep=True)
def findings_neurons(context: RecipeContext) -> Findings:
    if not (summaries := context.summaries(_PAPERS_MLPS)):
        raise NotRunError
    shares = {}
    for row in (one.row for one in summaries):
        name = f"{row['task']}, seed {row['seed']}"
        for account in "characters", "rho_sets", "cosets", "neurons":
            if (share := row.get(f"{account}_share")) is not None:
                yield in_row(name, unprinted(account, percent(max(share, 0))))
        if (share := row.get("neurons_share")) is not None:
            shares[name] = Estimate(value=share, interval=None, count=1)
    plot = charts.dots(shares, ("Model", "Share of the logits"), "%")
    yield Figure("shares", plot, "The share of the logits that rank-one neurons predict.")


@recipe("Findings: products of three factors, and actions", *_WORDS, *_CONJUGATIONS, curves=True)
def findings_words(context: RecipeContext) -> Findings:
    for request in *_WORDS, *_CONJUGATIONS:
        if model := context.find(request):
            result, name = model.analysis, f"{request.task}, seed {request.settings['seed']}"
            for sentence in result.headline, *result.findings[3:]:
                yield unprinted(name, sentence)
    model = context.model(_CONJUGATIONS[0])
    shares = _conjugation_shares(model.circuit)
    shares["neurons that each hold one entry"] = model.analysis.action.logit_fve
    for name, share in shares.items():
        yield unprinted(f"Conjugation: {name}", percent(share))
    bars = {name: (share, GREY if "function" in name else BLUE) for name, share in shares.items()}
    plot = charts.share_bars(bars, "Share of the logits")
    yield Figure("conjugation", plot, "For the result r = aba⁻¹ and the answer c.")
    yield from context.figures(_CONJUGATIONS[0], "neurons_by_irrep", "action_ablations")


def _conjugation_shares(circuit: TableCircuit) -> dict[str, float]:
    """Return the share of the logits that the best function of each set of variables explains."""
    group, results = circuit.group, circuit.table.values
    assert group
    a, b, c = np.indices((group.order,) * 3)
    inputs = (torch.tensor(one[..., 0].ravel()) for one in (a, b))
    logits = circuit.network.run(*inputs).logits.double().numpy()
    logits = (logits - logits.mean(1, keepdims=True)).ravel()
    r, classes = results[a, b], results.min(0)  # a class is named by its first element
    variables = {
        "whether c is r": [r == c],
        "the class of rc⁻¹": [classes[group.table[r, group.inverses[c]]]],
        "the classes of b and c": [classes[b], classes[c]],
        "r and c": [r, c],
    }
    shares = {}
    for name, columns in variables.items():
        cells = np.ravel_multi_index(columns, [group.order] * len(columns)).ravel()
        explained = np.bincount(cells, logits) ** 2 / np.bincount(cells).clip(1)
        shares[f"the best function of {name}"] = explained.sum() / (logits @ logits)
    return shares


@recipe("Findings: running products", _GRU, _TRANSFORMER, curves=True)
def findings_running(context: RecipeContext) -> Findings:
    result = context.model(_GRU).analysis
    for sentence in result.headline, *result.findings:
        yield unprinted("A GRU on S4", sentence)
    yield from context.figures(_GRU, "state_irreps")
    accuracy = context.model(_TRANSFORMER).analysis.accuracy
    late = statistics.mean(accuracy.by_position[-8:])
    yield claim(
        "A transformer on S3, at its last 8 positions",
        f"at most {percent(accuracy.ceiling)}",
        percent(late),
        late < 1.15 * accuracy.ceiling,
        "at most 15% above it",
    )
    yield from context.figures(_TRANSFORMER, "by_position")


@recipe("Findings: lottery tickets", *(run for runs in _TICKETS.values() for run in runs))
def findings_lottery(context: RecipeContext) -> Findings:
    rates = {}
    for (group, irrep, scale), requests in _TICKETS.items():
        name = f"{group} {in_words(irrep)} × {scale}"
        rows = [one.row for one in context.summaries(requests)]
        uses = [irrep in row["used_irreps"].split() for row in rows if row["explained"]]
        if uses:
            rates[name] = Rate.of(np.array(uses))
            low, high = map(percent, rates[name].interval)
            ours = f"{sum(uses)} of {len(uses)} ({low} to {high})"
            yield unprinted(f"Explained runs that use {name}", ours)
        if len(uses) < len(rows):
            yield unprinted(f"Unexplained runs with {name}", f"{len(rows) - len(uses)}")
    if not context.used:
        raise NotRunError
    if not rates:
        return
    plot = charts.dots(rates, ("Initial weights", "Runs that use the irrep"), "%")
    yield Figure("rates", plot, "A scale of 1 is the control. The bars are 95% intervals.")


@recipe("Findings: sorting with two heads", _TWO_HEADS, deep=True)
def findings_heads(context: RecipeContext) -> Findings:
    result = context.model(_TWO_HEADS).analysis
    yield unprinted("Lists sorted", percent(result.accuracy.list))
    if (bound := result.certificate.lower_bound) is not None:
        yield unprinted("Lists without repeats that it provably sorts", at_least(bound))
    if result.sharing:
        yield unprinted("How the heads share the values", result.sharing.kind)
    yield from context.figures(_TWO_HEADS, "copying_by_value", "accuracy_without_head")
