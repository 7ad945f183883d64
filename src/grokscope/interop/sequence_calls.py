"""Calling any module or function so that it gives logits at every position of a sequence."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor, nn
from torch.nn.functional import pad

from grokscope.errors import GrokscopeError
from grokscope.interop.state_dicts import as_tensor, is_array

_WIDEST = 4096  # of the fixed contexts that are tried
_ROUNDING = {torch.float16: 1e-2, torch.bfloat16: 5e-2}  # of the logits' size; otherwise 1e-4


class _Unusable(GrokscopeError):
    """The model runs, and no other way of calling it would help."""


class SequenceCall(NamedTuple):
    argument: Literal["tokens", "sequence-first", "NumPy array"] = "tokens"
    batch_axis: int = 0
    """Of the output."""
    is_logits_first: bool = False
    """Whether the output is (batch, logits, position), as `cross_entropy` takes it."""
    positions: Literal["all", "with targets", "prefixes", "one answer"] = "all"
    """How it gives every position: nanoGPT only if it is passed targets, and a model that answers
    at the end by being run on each prefix, unless its one answer can stand for all."""
    width: int | None = None
    """The only number of tokens that it takes."""
    padding: int = 0


class AtEveryPosition(nn.Module):
    """A user's module or function, from `[batch, pos]` tokens to `[batch, pos, vocabulary]`."""

    def __init__(self, module: Callable[..., Any], call: SequenceCall) -> None:
        super().__init__()
        self.module, self.call = module, call

    def forward(self, tokens: Int[Tensor, "batch pos"]) -> Float[Tensor, "batch pos vocabulary"]:
        count = tokens.shape[1]
        if self.call.positions == "prefixes":
            return torch.stack([self._run(tokens[:, : i + 1])[:, -1] for i in range(count)], 1)
        logits = self._run(tokens)
        return logits.expand(-1, count, -1) if self.call.positions == "one answer" else logits

    def _run(self, tokens: Tensor) -> Tensor:
        call, count = self.call, tokens.shape[1]
        given: Any = pad(tokens, (0, max(0, (call.width or 0) - count)), value=call.padding)
        width, has_all = given.shape[1], call.positions in ("all", "with targets")
        if call.argument != "tokens":
            given = given.T.contiguous() if call.argument == "sequence-first" else given.numpy()
        extra = {"targets": torch.zeros_like(given)} if call.positions == "with targets" else {}
        with torch.set_grad_enabled(torch.is_grad_enabled() and isinstance(self.module, nn.Module)):
            logits = _logits_in(self.module(given, **extra))
        logits = logits[:, None] if logits.ndim == 2 else logits.movedim(call.batch_axis, 0)
        logits = logits.mT if call.is_logits_first else logits
        expected = (width,) if has_all else (1,) if call.positions == "one answer" else (1, width)
        if len(logits) != len(tokens) or logits.shape[1] not in expected:
            raise ValueError(f"it returned the shape {tuple(logits.shape)}")
        return logits[:, :count].float()


def at_every_position(
    model: Callable[..., Any], tokens: Int[Tensor, "batch pos"], is_asked: Bool[Tensor, "batch pos"]
) -> AtEveryPosition:
    """Find how to call a model, given some examples. A module must be a `private_copy`."""
    # Unequal sizes, so that the output's axes can be told apart.
    batch = 3 if tokens.shape[1] != 3 else 5
    probe = tokens[torch.arange(batch, device="cpu") * len(tokens) // batch]
    errors = []
    with torch.no_grad(), torch.random.fork_rng(devices=[]):
        for call in _calls(model, tokens, is_asked):
            wrapped = AtEveryPosition(model, call)
            try:
                if _fits(wrapped, probe):
                    return _padded_if_needed(wrapped, probe)
            except _Unusable:
                raise
            except Exception as error:  # whatever the user's code raises
                errors.append(f"{type(error).__name__}: {error}".partition("\n")[0][:200])
    raise GrokscopeError(
        f"The model does not turn tokens of shape {tuple(probe.shape)}, from {int(probe.min())} to "
        f"{int(probe.max())}, into logits for each sequence ({[*errors, 'it mixes them'][0]}). "
        "Check that its vocabulary and context are large enough. If it needs other arguments, "
        "pass a function: lambda tokens: model(tokens, ...)."
    )


def takes(model: nn.Module, tokens: Tensor) -> bool:
    """Whether a model runs on these tokens."""
    with suppress(Exception), torch.no_grad():  # whatever the user's code raises
        model(tokens)
        return True
    return False


@torch.no_grad()
def is_causal(model: nn.Module, tokens: Int[Tensor, "batch pos"]) -> bool:
    """Whether the logits in the first half of these sequences ignore the second half."""
    half = (tokens.shape[1] + 1) // 2
    others = torch.where(tokens == tokens.max(), tokens.min(), tokens.max())
    changed = torch.cat([tokens[:, :half], others[:, half:]], 1)
    return _are_close(model, model(tokens)[:, :half], model(changed)[:, :half])


def _calls(model: Any, tokens: Tensor, is_asked: Tensor) -> Iterator[SequenceCall]:
    forms = [SequenceCall(), SequenceCall(is_logits_first=True), SequenceCall(batch_axis=1)]
    forms += [SequenceCall("sequence-first", axis) for axis in (1, 0)]
    forms += [SequenceCall("NumPy array")] * (not isinstance(model, nn.Module))
    yield from forms
    yield SequenceCall(positions="with targets")
    plain = [form for form in forms if not form.is_logits_first]
    if is_asked[:, :-1].any():
        yield from (form._replace(positions="prefixes") for form in plain)
    if (is_asked.sum(1) == 1).all():
        yield from (form._replace(positions="one answer") for form in plain)
    # A fixed context shows in the shape of some weight, as that of the positions.
    weights = model.state_dict().values() if isinstance(model, nn.Module) else ()
    sizes = {size for w in weights if isinstance(w, Tensor) for size in w.shape}
    for width in sorted(size for size in sizes if tokens.shape[1] < size <= _WIDEST):
        yield SequenceCall(width=width)


def _fits(wrapped: AtEveryPosition, probe: Tensor) -> bool:
    """Whether the call gives each sequence logits that depend on it alone."""
    logits = wrapped(probe)
    if not logits.nan_to_num(torch.nan, torch.nan, 0).isfinite().all():  # a mask may give -inf
        raise _Unusable("The model's logits hold NaN or infinity. Use an earlier checkpoint.")
    if not _are_close(wrapped, logits, wrapped(probe)):
        raise _Unusable(
            "The model gives other logits each time that it is run, as dropout does. Call its "
            "eval(), and give any functional dropout training=self.training."
        )
    mixed = torch.where(probe == probe.max(), probe.min(), probe.max())
    mixed[1] = probe[1]
    if not _are_close(wrapped, logits[1], wrapped(mixed)[1]):
        return False
    if wrapped.call.positions == "with targets":
        at_end = AtEveryPosition(wrapped.module, SequenceCall(positions="one answer"))
        return _are_close(wrapped, logits[:, -1], at_end(probe)[:, -1])
    if wrapped.call.width and not is_causal(wrapped, probe):
        raise _Unusable(
            f"The model takes exactly {wrapped.call.width} tokens, and the examples have "
            f"{probe.shape[1]}. It sees later tokens, so pad the examples as in its training."
        )
    # With as many logits as positions, only another length tells the two axes apart.
    if wrapped.call.is_logits_first and logits.shape[2] == 1:
        return takes(wrapped, probe[:, :-1])
    is_square = logits.shape[1] == logits.shape[2] > 1 and not wrapped.call.is_logits_first
    other = AtEveryPosition(wrapped.module, wrapped.call._replace(is_logits_first=True))
    return not is_square or takes(wrapped, probe[:, :-1]) or not takes(other, probe[:, :-1])


def _padded_if_needed(wrapped: AtEveryPosition, probe: Tensor) -> AtEveryPosition:
    """Let a model that takes only the examples' width take fewer tokens."""
    if wrapped.call.width or probe.shape[1] == 1 or takes(wrapped, probe[:, :-1]):
        return wrapped
    return AtEveryPosition(wrapped.module, wrapped.call._replace(width=probe.shape[1]))


def _are_close(model: nn.Module, one: Tensor, other: Tensor) -> bool:
    rounding = max((_ROUNDING.get(w.dtype, 1e-4) for w in model.parameters()), default=1e-4)
    size = float(one.nan_to_num(neginf=0).abs().max())
    return torch.allclose(one, other, rtol=0, atol=rounding * size)


def _logits_in(output: Any) -> Tensor:
    """Find the logits in a model's output, which may also hold a loss or a state."""
    output = output["logits"] if isinstance(output, Mapping) else getattr(output, "logits", output)
    for one in output if isinstance(output, list | tuple) else [output]:
        if is_array(one) and len(one.shape) in (2, 3):
            return one.cpu() if isinstance(one, Tensor) else as_tensor(one)  # keeps the gradient
    raise ValueError("it did not return logits")
