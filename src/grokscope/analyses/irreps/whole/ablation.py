"""The ablations, where `grokscope` looks for them."""

from grokscope.analyses.causal.ablation import Ablation, keep, remove

__all__ = ["Ablation", "keep", "remove"]
