"""The analysis of a final model, and of its snapshots across training."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from grokscope.analysis.composition.circuit import Circuit
from grokscope.analysis.composition.result import Accuracy, Analysis, Fractions, IrrepEvidence, Loss
from grokscope.analysis.composition.spectrum import Spectrum
from grokscope.analysis.composition.verdict import judge
from grokscope.errors import GrokscopeError
from grokscope.groups import Group
from grokscope.models.mlp import MLP
from grokscope.runs import Metrics
from grokscope.tasks.composition import Composition


def explain(
    model: MLP,
    group: Group,
    train_mask: Bool[np.ndarray, "n n"] | None = None,
    history: Sequence[Metrics] = (),
) -> Analysis:
    if len(model.W_left) != group.order:
        raise GrokscopeError(
            f"The model has {len(model.W_left)} elements, but {group.name} has {group.order}."
        )
    if not all(weights.isfinite().all() for weights in model.parameters()):
        raise GrokscopeError("The model's weights hold NaN or infinity, so it cannot be analysed.")
    circuit = Circuit(model, group)
    key = circuit.key_irreps
    losses, accuracies = _performance(circuit, group.order, train_mask)
    accuracy = Accuracy(**accuracies)
    loss = Loss(
        **losses,
        restricted=circuit.restricted_loss(key),
        excluded=None if train_mask is None else circuit.excluded_loss(key, train_mask),
    )
    irreps = [
        IrrepEvidence(
            name=irrep.name,
            dim=irrep.dim,
            logit_similarity=circuit.logit_similarity[irrep.name],
            fve=Fractions(**{place: shares[irrep.name] for place, shares in circuit.fve.items()}),
        )
        for irrep in group.irreps
    ]
    verdict = judge(group, accuracy, loss, [one for one in irreps if one.name in key], history)
    return Analysis(
        group=group.name,
        order=group.order,
        accuracy=accuracy,
        loss=loss,
        key_irreps=key,
        irreps=irreps,
        **verdict._asdict(),
    )


def trace(
    models: Iterable[tuple[int, MLP]], task: Composition, key_irreps: Collection[str]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The progress measures by step, and the irreps' measurements by step and irrep.

    As in the paper, the progress measures apply the final model's key irreps to every step.
    """
    spectrum = Spectrum(task.group)
    progress, irreps = [], []
    for step, model in models:
        circuit = Circuit(model, task.group, spectrum)
        progress.append(
            {
                "step": step,
                "restricted_loss": circuit.restricted_loss(key_irreps),
                "excluded_loss": circuit.excluded_loss(key_irreps, task.train_mask),
                "squared_weights": sum(
                    float(w.double().square().sum()) for w in model.state_dict().values()
                ),
            }
        )
        columns = {"logit_similarity": circuit.logit_similarity, **circuit.fve}
        irreps.append(
            pd.DataFrame(
                {
                    "step": step,
                    "irrep": spectrum.names,
                    **{k: v.values() for k, v in columns.items()},
                }
            )
        )
    return pd.DataFrame(progress), pd.concat(irreps, ignore_index=True)


def _performance(
    circuit: Circuit, n: int, train_mask: Bool[np.ndarray, "n n"] | None
) -> list[dict[str, Any]]:
    """Losses and accuracies, each by set of pairs."""
    if train_mask is None:
        return [
            {"train": None, "test": None, "all": x} for x in circuit.score(np.ones((n, n), bool))
        ]
    if train_mask.all():
        return [{"train": x, "test": None, "all": x} for x in circuit.score(train_mask)]
    seen = int(train_mask.sum())
    return [
        {"train": train, "test": test, "all": (train * seen + test * (n**2 - seen)) / n**2}
        for train, test in zip(circuit.score(train_mask), circuit.score(~train_mask), strict=True)
    ]
