"""The analyses of a sorter that return tables or take arguments."""

from collections.abc import Iterable, Sequence
from numbers import Integral

import pandas as pd
import torch

from grokscope.analyses.sorting import weights
from grokscope.analyses.sorting.zero_layer import lookup_table
from grokscope.errors import GrokscopeError
from grokscope.models.transformer import Block
from grokscope.tasks.sequences.sorting.lists import ListSampler
from grokscope.tasks.sequences.sorting.sorter import Sorter


class SortingCircuit:
    """A sorter's attention patterns and weight circuits. Get one as `run.circuit`."""

    def __init__(self, sorter: Sorter, sampler: ListSampler) -> None:
        self.sorter, self.sampler = sorter, sampler

    def examples(self, count: int) -> list[list[int]]:
        """Return `count` test lists of full length."""
        longest = self.sampler.sample("test", count * len(self.sampler.lengths))[-1]
        return [values.tolist() for values in longest]

    def labels(self, tokens: Iterable[int]) -> list[str]:
        """Return the tokens as text, with START and MID by name."""
        return self.sorter.labels(tokens)

    def sort(self, values: Sequence[int]) -> list[int]:
        """Return what the model writes for this list, by greedy decoding."""
        return self.sorter.answer(self._checked(values))[0].tolist()

    def attention(self, values: Sequence[int], *, layer: int = 0, head: int = 0) -> pd.DataFrame:
        """Return one head's pattern while the model sorts this list. Each row sums to 1."""
        self._block(layer, head)
        sorter, given = self.sorter, self._checked(values)
        tokens = torch.cat([sorter.prompt(given), sorter.answer(given)[:, :-1]], 1)
        name = f"blocks.{layer}.attn.hook_pattern"
        pattern = sorter.model.run_with_cache(tokens, names_filter=name)[1][name][0, head]
        labels = sorter.labels(tokens[0].tolist())
        return _frame(pattern, pd.Index(labels, name="query"), pd.Index(labels, name="key"))

    def qk(self, *, layer: int = 0, head: int = 0, raw: bool = False) -> pd.DataFrame:
        """Return the attention scores between tokens. `raw` omits LayerNorm and positions."""
        scores = weights.qk(self.sorter, self.sampler, self._block(layer, head), head, raw)
        return self._by_token(scores, "query", "key")

    def ov(self, *, layer: int = 0, head: int = 0, raw: bool = False) -> pd.DataFrame:
        """Return what attending to each token adds to the logits."""
        logits = weights.ov(self.sorter, self.sampler, self._block(layer, head), head, raw)
        return self._by_token(logits, "attended", "logit")

    def direct(self, *, raw: bool = False) -> pd.DataFrame:
        """Return what the last token adds to the logits by itself."""
        self._check_weights()
        return self._by_token(weights.direct(self.sorter, self.sampler, raw), "last", "logit")

    def lookup(self) -> pd.DataFrame:
        """Return a zero-layer model's next-token probabilities, averaged over positions."""
        self._check_weights()
        if self.sorter.model.layers:
            raise GrokscopeError("Only a model with no layers is a lookup table. See `direct`.")
        probabilities, frequencies = lookup_table(self.sorter, self.sampler)
        shares = (
            frequencies.sum(-1, keepdims=True) + 1e-300
        )  # the largest value may never be followed
        table = (probabilities * (shares / shares.sum(0))).sum(0)
        last = self.sorter.labels([*range(self.sampler.values), self.sorter.mid])
        following = self.sorter.labels(range(table.shape[1]))
        return pd.DataFrame(table, pd.Index(last, name="last"), pd.Index(following, name="next"))

    def _by_token(self, matrix: torch.Tensor, *names: str) -> pd.DataFrame:
        axes = zip(matrix.shape, names, strict=True)
        return _frame(matrix, *(pd.Index(self.sorter.labels(range(n)), name=k) for n, k in axes))

    def _check_weights(self) -> None:
        if self.sorter.forward_pass == "different":
            raise GrokscopeError(
                "The module computes other logits than the transformer rebuilt from its weights, "
                "so only its answers are known. Use `sort`, or the module's own hooks."
            )

    def _block(self, layer: int, head: int) -> Block:
        self._check_weights()
        blocks = self.sorter.model.layers
        heads = len(blocks[0].attn.W_Q) if blocks else 0
        if layer not in range(len(blocks)) or head not in range(heads):
            raise GrokscopeError(
                f"There is no head {layer}.{head}. The model has {len(blocks)} layers of {heads} "
                "heads, counted from 0."
            )
        return blocks[layer]

    def _checked(self, values: Sequence[int]) -> torch.Tensor:
        given = values.tolist() if hasattr(values, "tolist") else list(values)
        for value in given:
            if not isinstance(value, Integral) or value not in range(self.sampler.values):
                raise GrokscopeError(
                    f"The model sorts whole numbers from 0 to {self.sampler.values - 1}, "
                    f"not {value!r}."
                )
        n_ctx = self.sorter.model.n_ctx
        most = (n_ctx - self.sorter.offset) // 2 if n_ctx else len(given)
        if not 1 <= len(given) <= most:
            raise GrokscopeError(
                f"The model is for {self.sampler}, and has no room for one of {len(given)}."
            )
        return torch.tensor([given], device="cpu")

    def __repr__(self) -> str:
        return f"<SortingCircuit on {self.sampler}>"


def _frame(matrix: torch.Tensor, *axes: "pd.Index[str]") -> pd.DataFrame:
    return pd.DataFrame(matrix.double().numpy(), axes[0], axes[1])
