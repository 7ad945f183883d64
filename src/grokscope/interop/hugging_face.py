"""Folders that `transformers` saved. GPT-2 becomes our transformer, without that library."""

from pathlib import Path
from typing import Any

from grokscope.errors import GrokscopeError
from grokscope.interop.buffers import usable_subsets
from grokscope.interop.forward_passes import forward_passes, rebuild
from grokscope.interop.saved import read_model
from grokscope.interop.settings import read_json, recognise, supported
from grokscope.interop.state_dicts import all_tensors
from grokscope.models.transformer import Transformer

_GPT2_DEFAULTS: dict[str, Any] = {"n_head": 12, "activation_function": "gelu_new"}


def read_gpt2(folder: Path) -> Transformer:
    """Return a GPT-2 folder's model, ready to run."""
    config = _GPT2_DEFAULTS | read_json(folder / "config.json")
    settings = recognise(config)
    weights = usable_subsets(all_tensors(read_model(folder)))[0]
    passes = forward_passes(weights, {}, settings, has_one_answer=False)
    is_usual = config.get("layer_norm_epsilon", 1e-5) == 1e-5 and settings == supported(settings)
    if not (passes and is_usual):
        raise GrokscopeError(f"grokscope cannot rebuild the GPT-2 in {folder}.")
    chosen = {name: values[0] for name, values in passes.options.items()}
    return rebuild(weights, chosen).eval().requires_grad_(False)
