"""A small network of one of our architectures, in the form that `network.js` runs."""

from typing import Any

import torch
from torch import Tensor, nn

from grokscope.analyses.subject import SequenceSubject, Subject, TableSubject
from grokscope.figures.plot import pack
from grokscope.interop.hooked import HookedNetwork, hooked
from grokscope.models.flat_mlp import FlatMLP
from grokscope.models.mlp import MLP
from grokscope.models.recurrent import Recurrent
from grokscope.models.transformer import Transformer

_MOST_WEIGHTS = 180_000  # which take 0.5 MB of the page


def network_for_page(subject: Subject) -> dict[str, Any] | None:
    """Return None if it is too large, or if its forward pass is the user's own code."""
    if isinstance(subject, SequenceSubject):
        return _module(subject.model)
    assert isinstance(subject, TableSubject)
    found = hooked(subject.network)
    if not (found and found.box.call.form == "tokens" and (module := _module(found.box.model))):
        return None
    first = found.box.call.tokens.outputs.start or 0
    return module | {"tokens": _tokens(found), "outputs": (first + found.outputs).tolist()}


def _module(model: Any) -> dict[str, Any] | None:
    if type(model) not in (MLP, FlatMLP, Recurrent, Transformer):
        return None
    if sum(one.numel() for one in model.parameters()) > _MOST_WEIGHTS:
        return None
    weights: dict[str, Tensor] = dict(model.state_dict())
    about = {"kind": type(model).__name__, "activation": getattr(model, "activation", None)}
    if isinstance(model, Transformer):
        about |= model.variant._asdict() | {"layers": len(model.blocks), "n_ctx": model.n_ctx}
    elif isinstance(model, Recurrent):
        about |= {"layers": model.rnn.num_layers, "is_lstm": isinstance(model.rnn, nn.LSTM)}
    elif isinstance(model, MLP):
        about |= {"embeddings": model.embedding_names}
    else:
        about |= {"n_ctx": model.n_ctx}
    return about | {"weights": {k: pack(w.double().numpy()) for k, w in weights.items()}}


def _tokens(found: HookedNetwork) -> list[dict[str, Any]]:
    """For each position, its one token, or the input that stands there and each value's token."""
    encode, firsts = found.box.call.tokens.encode, [own[:1] for own in found.tokens]
    positions: list[dict[str, Any]] = [{"token": one} for one in encode(firsts)[0].tolist()]
    for i, own in enumerate(found.tokens):
        rows = encode([own if k == i else x.expand(len(own)) for k, x in enumerate(firsts)])
        for position in torch.nonzero((rows != rows[0]).any(0)).flatten().tolist():
            positions[position] = {"input": i, "tokens": rows[:, position].tolist()}
    return positions
