"""Find out how a module or function takes its inputs, by calling it."""

import bisect
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import Any

import torch
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.interop import prompts
from grokscope.interop.black_box import BlackBox
from grokscope.interop.calls import Call
from grokscope.interop.layout import Choices, Layout
from grokscope.interop.places import BATCHES
from grokscope.interop.prompts import Room, Shape, Tokens
from grokscope.interop.state_dicts import chosen_instance
from grokscope.models.folded import INPUT_NAMES, random_inputs
from grokscope.spec import Options

_MOST_TOKENS = 2**13  # a module that takes this token is assumed to take any
_CALL_WORDS = {
    "tokens": "",
    "sequence-first": " It takes them sequence-first.",
    "separate arguments": " It takes them as separate arguments.",
}


class _MixesRows(ValueError):
    pass


def callable_layouts(
    model: Callable[..., Any], hints: Options, shape: Shape | None, counts: Sequence[int]
) -> list[Layout]:
    """Return a layout for each way in which the model can be called."""
    errors: list[Exception] = []
    with torch.no_grad():
        layouts = [one for count in counts for one in _layouts(model, hints, shape, count, errors)]
    if layouts:
        return layouts
    if any(isinstance(error, _MixesRows) for error in errors):
        raise GrokscopeError(
            "The model's answer to an input changes from call to call, or with the rest of the "
            "batch. Switch off its dropout and batch statistics, as with model.eval()."
        )
    raise GrokscopeError(
        "Cannot get logits from the model as model(tokens), model(a, b) or model(one_hot). The "
        f"first raised {errors[0]!r}. If it takes other tokens around its inputs, give a template "
        'such as "a op b =". Wrap it otherwise, in a function from (batch, inputs) to logits.'
    )


def _layouts(
    model: Callable[..., Any],
    hints: Options,
    shape: Shape | None,
    count: int,
    errors: list[Exception],
) -> list[Layout]:
    """Return the first form of call that works, or both axis orders if the probes allow both."""
    names, found = list(INPUT_NAMES[:count]), list[Layout]()
    for form in _forms(model, shape, count):
        if found and form.form != "sequence-first":
            break
        takes_template = form.form in ("tokens", "sequence-first") or "template" in hints
        choices = sorted(prompts.templates(hints, count), key=len) if takes_template else [names]
        calls: dict[int, Call] = {}
        for words in choices:
            blank = tuple(word if word in names else 0 for word in words)
            try:
                probe = form._replace(tokens=form.tokens._replace(words=blank))
                calls[len(words)] = _with_batch_axis(model, probe)
            except Exception as error:  # the user's code, called in a way that it may not expect
                errors.append(error)
        if count in calls and "template" not in hints and _adds_tokens(model, calls[count]):
            calls, choices = {count: calls[count]}, [names]
        if calls:
            usable = [words for words in choices if len(words) in calls]
            try:
                found.append(_with_tokens(model, calls, usable, hints, shape))
            except _MixesRows as error:
                errors.append(error)
    return found


def _forms(model: Callable[..., Any], shape: Shape | None, count: int) -> Iterator[Call]:
    tokens = Tokens.plain(Shape((min(2, *shape.sizes) if shape else 2,) * count, 1))
    yield Call(tokens)
    yield Call(tokens, "sequence-first")
    yield Call(tokens, "separate arguments")
    weights = [w for w in model.parameters() if w.ndim == 2] if isinstance(model, nn.Module) else []
    dtype = weights[0].dtype if weights else torch.float32
    named = [count * max(shape.sizes), max(shape.sizes)] if shape else []
    for width in dict.fromkeys([*(n for w in weights[:2] for n in w.shape[::-1]), *named]):
        yield Call(tokens, "one-hot, side by side", one_hot_width=width // count, dtype=dtype)
        yield Call(tokens, "one-hot, summed", one_hot_width=width, dtype=dtype)
        yield Call(tokens, "one-hot, stacked", one_hot_width=width, dtype=dtype)


def _adds_tokens(model: Callable[..., Any], call: Call) -> bool:
    """Whether a module puts tokens such as `=` around its inputs itself, before it embeds them."""
    parts = model.modules() if isinstance(model, nn.Module) else ()
    looked_up: list[Tensor] = []
    with ExitStack() as hooks:
        for part in (one for one in parts if isinstance(one, nn.Embedding)):
            hooks.enter_context(part.register_forward_pre_hook(lambda _, x: looked_up.extend(x)))
        for value in 0, min(call.tokens.shape.sizes) - 1:
            call.output(model, [torch.full((2,), value, device="cpu")] * len(call.tokens.offsets))
    half, given = len(looked_up) // 2, 2 * len(call.tokens.words)
    pairs = zip(looked_up[:half], looked_up[half:], strict=False)
    return any(one.numel() > given and not torch.equal(one, other) for one, other in pairs)


def _with_batch_axis(model: Callable[..., Any], call: Call) -> Call:
    """Find the output's batch axis."""
    few, many = BATCHES
    inputs = random_inputs(call.tokens.shape.sizes, many)
    whole, part = call.output(model, inputs), call.output(model, [x[-few:] for x in inputs])
    axes = [
        i for i, sizes in enumerate(zip(part.shape, whole.shape, strict=True)) if sizes == BATCHES
    ]
    if len(axes) != 1 or axes[0] == whole.ndim - 1:
        raise ValueError("it did not return a row of logits for each input")
    call = call._replace(batch_axis=axes[0])
    _check_rows(model, call, inputs)
    return call


def _check_rows(model: Callable[..., Any], call: Call, inputs: Sequence[Tensor]) -> None:
    """Check that each row of the output depends on its own input alone."""
    few = BATCHES[0]
    whole = call.slices(model, inputs).clone()
    if not _are_close(whole[-few:], call.slices(model, [x[-few:] for x in inputs])):
        raise _MixesRows


def _with_tokens(
    model: Callable[..., Any],
    calls: dict[int, Call],
    choices: list[list[str]],
    hints: Options,
    shape: Shape | None,
) -> Layout:
    """Return the layout of a model that accepts these calls, which are by number of tokens."""
    call = next(iter(calls.values()))
    count = len(call.tokens.offsets)
    slices = call.slices(model, random_inputs(call.tokens.shape.sizes, 2))
    room = Room(tuple(_vocabulary(model, call, i) for i in range(count)), slices.shape[-1])
    if _runs(model, call, varied := _varied_inputs(room, BATCHES[1])):
        _check_rows(model, call, varied)  # the first probe's tokens may all have been padding
    index, notes = _slice_to_read(model, calls, room, hints)
    calls = {length: one._replace(slice_index=index) for length, one in calls.items()}

    def call_for(tokens: Tokens) -> Call:
        return calls[len(tokens.words)]._replace(tokens=tokens)

    def is_accepted(tokens: Tokens) -> bool:
        largest = [torch.full((2,), size - 1, device="cpu") for size in tokens.shape.sizes]
        return _runs(model, call_for(tokens), largest)

    def has_more(tokens: Tokens) -> bool:
        """A logit that could not be an input is no element, so leaving it out needs no excuse."""
        larger = tuple(size + 1 for size in tokens.shape.sizes)
        return is_accepted(tokens._replace(shape=tokens.shape._replace(sizes=larger)))

    def build(source: Any, chosen: Choices) -> BlackBox:
        return BlackBox(source, call_for(chosen["tokens"]), hints.get("hidden"))

    def describe(chosen: Choices) -> list[str]:
        how = _CALL_WORDS.get(call.form, f" It takes them {call.form}.")
        return [f"Its input is taken to be {chosen['tokens']}.{how}", *notes]

    answered = _answered(model, call._replace(slice_index=index), room)
    options = prompts.tokenisations(choices, room, hints, shape, answered)
    if None in room.tokens:
        options = [*filter(is_accepted, options)]
        options = [t._replace(is_trimmed=t.is_trimmed and has_more(t)) for t in options]
    return Layout(model, {"tokens": options}, build, describe)


def _vocabulary(model: Callable[..., Any], call: Call, which: int) -> int | None:
    """Return the number of tokens that one input may take, or None if no limit is known."""
    if call.one_hot_width or not isinstance(model, nn.Module):
        # A function may run on a GPU, where one index out of range spoils the whole process.
        return call.one_hot_width or None

    def is_refused(token: int) -> bool:
        values = [token if i == which else 0 for i in range(len(call.tokens.offsets))]
        return not _runs(model, call, [torch.full((2,), x, device="cpu") for x in values])

    if not is_refused(_MOST_TOKENS):
        return None
    return bisect.bisect_left(range(_MOST_TOKENS), True, key=is_refused)


def _varied_inputs(room: Room, count: int) -> list[Tensor]:
    return random_inputs([size or max(room.logits - 3, 2) for size in room.tokens], count)


def _answered(model: Callable[..., Any], call: Call, room: Room) -> range | None:
    """Return the span of the logits that win, which shows where the answers lie in a vocabulary."""
    with suppress(Exception):  # the user's code, on tokens that it may not expect
        inputs = _varied_inputs(room, min(12 * room.logits, 4096))
        answers = call.slices(model, inputs)[:, call.slice_index].argmax(1)
        return range(int(answers.min()), int(answers.max()) + 1)
    return None


def _slice_to_read(
    model: Callable[..., Any], calls: dict[int, Call], room: Room, hints: Options
) -> tuple[int, list[str]]:
    """Decide whether a third axis of the output holds positions or networks, and choose one."""
    tokens, call = next(iter(calls.items()))
    inputs = _varied_inputs(room, 32)
    if not _runs(model, call, inputs):
        inputs = random_inputs(call.tokens.shape.sizes, 32)
    slices = call.slices(model, inputs).clone()
    count = slices.shape[1]
    if count == 1 or "instance" in hints:
        index = chosen_instance(count, hints, "")
        return index, [f"Of its {count} outputs, number {index} is analysed."] if count > 1 else []
    extras = {one.slices(model, inputs).shape[1] - length for length, one in calls.items()}
    follows_input = len(extras) == 1 and (len(calls) > 1 or extras == {0})
    moved = call.slices(model, [*inputs[:-1], inputs[-1].roll(1)])
    is_causal = len(inputs) > 1 and _are_close(moved[:, 0], slices[:, 0])
    answers = slices.argmax(2)
    is_repeated = (answers[:, 0] == answers[:, -1]).double().mean() > 0.9
    are_rivals = len(calls) == 1 and is_repeated and not _are_close(slices[:, 0], slices[:, -1])
    if is_causal or (follows_input and not are_rivals):
        return -1, ["Its answer is read at the last position."]
    why = (
        f" Its output has the shape {tuple(call.output(model, inputs).shape)} for 32 inputs of "
        f"{tokens} tokens. If that axis holds positions, give the one with the answer."
    )
    return chosen_instance(count, hints, why), []


def _runs(model: Callable[..., Any], call: Call, inputs: Sequence[Tensor]) -> bool:
    try:
        call.slices(model, inputs)
    except Exception:  # the user's code, on tokens that it may not expect
        return False
    return True


def _are_close(one: Tensor, other: Tensor) -> bool:
    largest = float(other.nan_to_num(0, 0, 0).abs().max())
    return torch.allclose(one, other, rtol=0, atol=1e-2 * largest, equal_nan=True)
