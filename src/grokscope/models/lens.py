"""Our models, in TransformerLens 3.9 or 4."""

import warnings
from importlib.metadata import PackageNotFoundError, version
from inspect import isfunction
from typing import Any

import torch
from torch import Tensor

from grokscope.errors import GrokscopeError
from grokscope.models.hooks import HookedModule


def lens_transformer(config: dict[str, Any], weights: dict[str, Tensor]) -> Any:
    """Build a TransformerLens model from weights that have its classic names and every bias."""
    is_classic = _major_version() < 4
    if config["act_fn"] in ("square", "tanh"):
        raise GrokscopeError(f"TransformerLens has no activation {config['act_fn']}.")
    # It draws weights that we then replace, and the user's random numbers should not notice.
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        if is_classic:
            from transformer_lens import HookedTransformer, HookedTransformerConfig

            model = HookedTransformer(HookedTransformerConfig(**config, device="cpu"))
            model.load_state_dict(dict(model.named_buffers()) | weights)
            return model

        from transformer_lens import TransformerBridge, TransformerBridgeConfig
        from transformer_lens.utilities.tl_checkpoint_conversion import convert_tl_checkpoint

        settings = TransformerBridgeConfig(**config)
        model = TransformerBridge.boot_native(settings, device="cpu")
        model.load_state_dict(convert_tl_checkpoint(weights, settings))
        return model


def lens_module(model: HookedModule, *attributes: str) -> Any:
    """Copy a module into a `HookedRootModule` that has TransformerLens's own hook points."""
    _major_version()
    from transformer_lens import HookedRootModule
    from transformer_lens.hook_points import HookPoint

    methods = {k: v for k, v in vars(type(model)).items() if isfunction(v) and k != "__init__"}
    copy = type(type(model).__name__, (HookedRootModule,), methods)()
    for name in attributes:
        setattr(copy, name, getattr(model, name))
    for name, weights in model.named_parameters():
        setattr(copy, name, torch.nn.Parameter(weights.detach().clone()))
    for name in model.hook_dict:
        setattr(copy, name, HookPoint())
    copy.setup()
    return copy


def _major_version() -> int:
    try:
        major = int(version("transformer-lens").partition(".")[0])
    except PackageNotFoundError:
        major = 0
    if major < 3:
        raise GrokscopeError('That needs TransformerLens: pip install "transformer-lens>=3.9".')
    return major
