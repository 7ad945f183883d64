"""What training asks of a kind of model. docs/architecture.md has a worked example."""

from collections.abc import Collection
from typing import Any, ClassVar

from jaxtyping import Float, Int
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.spec import Options, RunSpec

MODEL_SETTINGS = frozenset(
    {"d_model", "d_mlp", "layers", "activation", "bias", "shared_embedding", "heads", "d_head"}
    | {"layer_norm", "attention_rate", "positions", "positional", "template"}
    | {"tied_embeddings", "embed_std", "position_std"}
)
"""The settings that some architectures have and others lack."""


class Architecture:
    """A kind of model. It overrides `for_sequences`, `for_table` or both.

    Both are called with PyTorch's generator seeded by the run, and again to load stored weights.
    """

    noun: ClassVar[str]
    """The model in a message, as in "a GRU"."""
    settings: ClassVar[Collection[str]] = ("d_model",)
    """Those of `MODEL_SETTINGS` that it has. The others are refused."""
    defaults: ClassVar[Options] = {}
    """Its sizes and learning rate, on a task that has no recipe for it."""
    has_fast_form: ClassVar[bool] = False
    """Whether `models.folded` and the kernels know it. Any other is run as a plain module."""

    def for_sequences(self, spec: RunSpec, vocabulary: int, positions: int) -> nn.Module:
        """Build a causal module from tokens [batch, pos] to logits [batch, pos, vocabulary]."""
        raise NotImplementedError

    def for_table(self, spec: RunSpec, sizes: tuple[int, ...], classes: int) -> nn.Module:
        """Build a module from indices [batch, inputs] to logits [batch, classes]."""
        return LastPosition(self.for_sequences(spec, max(*sizes, classes), len(sizes)), classes)

    def last_logits(
        self, model: Any, tokens: Int[Tensor, "batch pos"], count: int
    ) -> Float[Tensor, "batch count vocabulary"]:
        """Return the logits at the last `count` positions. Override it if there is a faster way."""
        logits: Tensor = model(tokens)[:, -count:]
        return logits

    def hidden_weights(self, spec: RunSpec) -> int:
        """Estimate the weights that lie between the embedding and the unembedding."""
        return 8 * (spec.layers or 1) * spec.d_model**2

    @property
    def takes_sequences(self) -> bool:
        return type(self).for_sequences is not Architecture.for_sequences

    @property
    def lacks(self) -> set[str]:
        return {*MODEL_SETTINGS} - {*self.settings}

    def values(self) -> dict[str, Any]:
        """Return its `defaults`, with a value for the settings that every run must have."""
        width = 128 if "d_model" in self.settings else 1
        return {"d_model": width, "d_mlp": 0, "lr": 1e-3, "weight_decay": 0.01, **self.defaults}

    def check(self, settings: Options) -> None:
        """Refuse the settings that it does not have, and values with which it cannot be built."""
        if stray := next((name for name in settings if name in self.lacks), None):
            raise self.refusal(f"has no setting {stray}. {self.remedy(stray)}")

    def remedy(self, setting: str) -> str:
        return "Leave it out, or choose another model."

    def refusal(self, predicate: str) -> GrokscopeError:
        return GrokscopeError(f"{self.noun[0].upper()}{self.noun[1:]} {predicate}")


class OwnArchitecture(Architecture):
    """Stands for a module of the user's, which their own function builds."""

    noun, settings = "your own model", ()

    @property
    def takes_sequences(self) -> bool:
        return True

    def remedy(self, setting: str) -> str:
        return "Set that in its code."


class LastPosition(nn.Module):
    """A sequence model on a table: it reads the inputs in order, and answers after the last."""

    def __init__(self, model: nn.Module, classes: int) -> None:
        super().__init__()
        self.model, self.classes = model, classes

    def forward(self, inputs: Int[Tensor, "batch inputs"]) -> Float[Tensor, "batch classes"]:
        logits: Tensor = self.model(inputs)[:, -1, : self.classes]
        return logits
