"""A task's examples, checked against what someone else's model can take."""

import re
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.interop.sequence_calls import AtEveryPosition, SequenceCall, is_causal
from grokscope.models.transformer import Transformer
from grokscope.spec import Options
from grokscope.tasks.sequences.examples import Samples, SequenceExamples
from grokscope.tasks.sequences.given.task import GivenTask
from grokscope.tasks.sequences.task import SequenceTask

HOW_TO_GIVE_EXAMPLES = """\
    numpy.savez("examples.npz", tokens=tokens, targets=targets)
    grokscope analyze MODEL --task examples.npz
tokens[i, t] is the input, in the model's own numbering. targets[i, t] is the token that it should \
give at that position, or -100 where nothing is asked. In Python, pass \
task=gs.sequences(tokens=tokens, targets=targets)."""

_SHOWN = 8  # labels
_PREFIXES = SequenceCall(positions="prefixes")


def samples_of(task: SequenceTask, settings: Options) -> Samples:
    """Return a task's examples for a model whose training examples are not known."""
    if strays := [name for name in settings if name not in task.settings_type.__annotations__]:
        raise GrokscopeError(f"{strays[0]} does not apply to {task.noun}. Leave it out.")
    if isinstance(task, GivenTask):
        return task.given_samples()
    return task.samples(task.complete(settings, "torch"))._replace(is_unseen=False)


def our_numbering(task: SequenceTask, samples: Samples) -> str | None:
    """Say how we numbered the task's tokens. Return None if the user gave their numbers."""
    if isinstance(task, GivenTask) and all(x == str(i) for i, x in enumerate(samples.labels)):
        return None
    named = [f"{label} is {i}" for i, label in enumerate(samples.labels) if label != str(i)]
    pairs = named if len(named) <= _SHOWN else [*named[:3], "...", *named[-3:]]
    pairs = ["each number is itself"] * (len(named) < len(samples.labels)) + pairs
    shortest = samples.fresh[samples.fresh.lengths.argmin(0, keepdims=True)].trimmed()
    example = " ".join(map(str, shortest.tokens[0, :40]))
    return f"Its tokens are taken to be ours: {', '.join(pairs)}, as in the input {example}."


def whole(samples: Samples) -> SequenceExamples:
    return samples.every or samples.fresh


def spread(examples: SequenceExamples, tokens: int, fewest: int) -> SequenceExamples:
    """Return examples from all over, with about this many tokens in all."""
    count = min(len(examples), max(fewest, tokens // examples.width))
    return examples[np.arange(count) * len(examples) // count]


def as_tensor(examples: SequenceExamples) -> Tensor:
    return torch.from_numpy(examples.tokens).long()


def fitted(samples: Samples, tokens: int | None, context: int | None) -> Samples:
    """Refuse examples that a model of these sizes cannot read. Drop padding that it cannot."""
    examples = whole(samples)
    if tokens and examples.tokens.max() >= tokens:
        row = int((examples.tokens >= tokens).any(1).argmax())
        raise GrokscopeError(
            f"Example {row} has the token {examples.tokens[row].max()}, and the model's tokens are "
            f"0 to {tokens - 1}."
        )
    if not context or examples.width <= context:
        return samples
    if (lengths := examples.lengths).max() > context:
        raise GrokscopeError(
            f"The model takes up to {context} tokens, and {(lengths > context).sum():,} examples "
            f"have more: example {lengths.argmax()} has {lengths.max()}. Give shorter ones."
        )
    return _changed(samples, SequenceExamples.trimmed)


def with_logits(samples: Samples, logits: int) -> Samples:
    """Refuse answers that the model has no logit for. A set must leave out any spare one."""
    targets = whole(samples).targets
    last = int(np.flatnonzero(targets.any((0, 1)))[-1] if targets.ndim == 3 else targets.max())
    if last >= logits == 1:
        raise GrokscopeError(
            "The model gives one logit, and each answer needs its own. If a positive logit x means "
            "the answer 1, let it return torch.stack([0 * x, x], -1)."
        )
    if last >= logits:
        raise GrokscopeError(
            f"The examples ask for the token {last}, and the model has logits only for 0 to "
            f"{logits - 1}."
        )
    if targets.ndim == 2 or targets.shape[2] == logits:
        return samples

    def resized(one: SequenceExamples) -> SequenceExamples:
        room = max(0, logits - one.targets.shape[2])
        return replace(one, targets=np.pad(one.targets[..., :logits], [(0, 0), (0, 0), (0, room)]))

    return _changed(samples, resized)


def _changed(samples: Samples, change: Callable[[SequenceExamples], SequenceExamples]) -> Samples:
    return Samples._make(change(x) if isinstance(x, SequenceExamples) else x for x in samples)


def vocabulary_of(module: nn.Module) -> int | None:
    """Return a bound on a module's tokens, if it has embeddings that show one."""
    tables = ((k, x) for k, x in module.named_modules() if isinstance(x, nn.Embedding))
    sizes = [table.num_embeddings for name, table in tables if not re.search("pos|wpe", name)]
    sizes += [len(w) for name, w in module.named_parameters() if name.endswith("W_E")]
    return max(sizes, default=None)


def shows_answers(examples: SequenceExamples) -> bool:
    """Whether each answer but the last is the next token, as when a model reads what it wrote."""
    is_followed = examples.is_asked[:, :-1] & examples.is_asked[:, 1:]
    if examples.has_sets or not is_followed.any():
        return False
    return bool((examples.targets[:, :-1] == examples.tokens[:, 1:])[is_followed].all())


def without_reading_ahead(model: nn.Module, examples: SequenceExamples) -> nn.Module:
    """Run a model on each prefix, if it could otherwise copy its answers from the next tokens."""
    if not shows_answers(examples):
        return model
    if type(model) is Transformer:
        return model if model.variant.causal else AtEveryPosition(model, _PREFIXES)
    if is_causal(model, as_tensor(spread(examples, 0, 4))):
        return model
    if isinstance(model, AtEveryPosition) and not model.call.width:
        return AtEveryPosition(model.module, model.call._replace(positions="prefixes"))
    return AtEveryPosition(model, _PREFIXES)
