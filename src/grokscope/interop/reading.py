"""Read any model as a network for a table of answers, or say that it cannot be done."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.interop import prompts, series, settings
from grokscope.interop.arrays import array_layout, logits_or_same
from grokscope.interop.black_box import BlackBox, private_copy
from grokscope.interop.conventions import callable_layouts
from grokscope.interop.layout import Candidate, Layout
from grokscope.interop.margins import doubt_about, margins, most_level
from grokscope.interop.prompts import Shape, Tokens
from grokscope.interop.saved import SavedModel
from grokscope.interop.search import (
    Error,
    affordable,
    input_blocks,
    labels_of,
    sample_inputs,
    search,
    table_error,
    usual_tables,
)
from grokscope.interop.stand_in import StandIn, find_stand_in, verified
from grokscope.interop.state_dicts import all_tensors, describe, half_precision, is_array
from grokscope.interop.weight_layouts import weight_layouts
from grokscope.models.network import Network
from grokscope.results import SOLVED, percent
from grokscope.spec import Hints, Options

_NEARLY = 0.9  # a reading this accurate is compared with its neighbours by its margins
_SAMPLE = 1024
_MOST_INPUTS = 2**22
_HINTS = "template, input_offset and output_offset"


class Reading(NamedTuple):
    network: Network
    """In the model's own numbering, from which offsets and special tokens are already removed."""
    notes: list[str]
    """What had to be assumed."""
    read_checkpoint: Callable[[Any], Network]
    """Reads an earlier checkpoint in the same way."""
    tokens: Tokens
    no_proof: str | None
    """Why a proof about the network would not hold for the user's model."""


def read_as_table(
    model: Any, hints: Options, table: np.ndarray, train_mask: np.ndarray | None = None
) -> Reading:
    """Read a model of a known table, which has an axis for each input and -1 where undefined."""
    reader, shape = Reader(model, hints), Shape(table.shape, int(table.max()) + 1)
    error = table_error(lambda _: [table], lambda _: train_mask)
    if not (candidate := reader.search(error, shape)):
        raise reader.failure(
            f"The model has no room for inputs of sizes {shape.sizes} and {shape.classes} classes. "
            f"Name another task, or correct its {_HINTS}."
        )
    return reader.settle(candidate, table, train_mask)


def read_own_table(model: Any, hints: Options) -> tuple[Reading, np.ndarray]:
    """Read a model of an unnamed task, and return its answer to every input as well.

    Weights alone have answers only once their forward pass is known, so they must show a modular
    sum, difference or product, or a Latin square.
    """
    reader = Reader(model, hints)
    error = table_error(lambda shape: [*usual_tables(shape).values()], or_latin=True)
    if not (candidate := reader.search(error)):
        raise reader.failure(f"No reading of its tokens fits. Correct its {_HINTS}.")
    if error(candidate.build()) > 1 - _NEARLY:
        if candidate.layout.is_guess:
            raise reader.failure("Its answers show no known operation. Name its task.")
        candidate = reader.likeliest() or candidate
    found = answers(candidate.build())
    near = [
        t for t in usual_tables(candidate.tokens.shape).values() if np.mean(t == found) > _NEARLY
    ]
    if near:
        reading = reader.settle(candidate, near[0], None)
    elif not candidate.layout.is_guess:
        reading = reader.finish(candidate)
    elif error(candidate.build()) <= 1 - SOLVED:
        reading = reader.settle(candidate, found, None)
    else:
        raise reader.failure("Its answers are only nearly a Latin square. Name its task.")
    return reading, answers(reading.network)


def answers(network: Network) -> np.ndarray:
    """Return the table of a network's answers."""
    if (total := math.prod(network.sizes)) > _MOST_INPUTS:
        raise GrokscopeError(f"The model has {total:,} inputs, too many to list. Name its task.")
    blocks = [answers_to(network, inputs) for inputs in input_blocks(network.sizes)]
    return torch.cat(blocks).reshape(network.sizes).numpy()


def answers_to(network: Network, inputs: Sequence[Tensor]) -> Tensor:
    logits = network.run(*inputs).logits
    if not logits.isfinite().all():
        raise GrokscopeError("The model's logits hold NaN or infinity, so it has no analysis.")
    return logits.argmax(1)


def far_above_chance(accuracy: float, chance: float) -> bool:
    return accuracy >= min(5 * chance, (1 + chance) / 2)


class Reader:
    """The search for one model's forward pass: `search`, and then `settle` or `finish`."""

    def __init__(self, model: Any, hints: Options, counts: Sequence[int] = ()) -> None:
        """`counts` are the numbers of inputs to consider. By default, any."""
        self._original, self._hints, self._counts = model, hints, counts
        self._notes = model.notes if isinstance(model, SavedModel) else []
        self._model = private_copy(model) if isinstance(model, nn.Module) else logits_or_same(model)
        self._layouts_by_shape: dict[Shape | None, list[Layout]] = {}
        self.is_weights = not (callable(self._model) or is_array(self._model))
        if "hidden" in hints:
            _check_hidden(self._model, hints["hidden"])
        if self.is_weights:
            self._tensors = all_tensors(model)
            beside = model.settings if isinstance(model, SavedModel) else {}
            self._settings = {**beside, **settings.recognise(model)}

    def search(self, error: Error, shape: Shape | None = None) -> Candidate | None:
        """Return the candidate with the lowest error, or None if none has that shape."""
        layouts = self._layouts(shape)
        budget = affordable(300 * min(len(layouts), 3), self._tensors if self.is_weights else {})
        return search(layouts, error, budget=budget) if layouts else None

    def likeliest(self, shape: Shape | None = None) -> Candidate | None:
        """Return the first candidate, without looking at its answers."""
        starts = (start for layout in self._layouts(shape) for start in layout.starts())
        return next((start for start in starts if not start.tokens.is_trimmed), None)

    def settle(self, candidate: Candidate, table: np.ndarray, mask: np.ndarray | None) -> Reading:
        """Choose among the readings near `candidate`. Refuse if none explains the table."""
        if self._hints.get("as_is"):
            return self.finish(candidate)
        inputs = sample_inputs(table, mask, _SAMPLE)
        labels = labels_of(table, inputs)

        def accuracy(one: Candidate) -> float:
            return float((answers_to(one.build(), inputs) == labels).double().mean())

        tied: list[str] = []
        if accuracy(candidate) >= _NEARLY:
            candidate, tied = most_level(candidate, inputs, labels)
        reached, chance = accuracy(candidate), np.bincount(labels).max() / len(labels)
        if candidate.layout.is_guess:
            found = margins(candidate.build(), inputs, labels)
            if doubt := doubt_about(candidate, reached, found, tied, is_training=mask is not None):
                raise self.failure(
                    f"{doubt} {self.assumptions(candidate)} If all that is right, use as_is."
                )
        elif reached < SOLVED and not far_above_chance(reached, chance) and not self.is_weights:
            raise GrokscopeError(
                f"The model gets at most {percent(reached)} of this task right. "
                f"{self.assumptions(candidate)} Correct that with {_HINTS}. To analyse it all the "
                "same, such as for a control, use as_is."
            )
        reading = self.finish(candidate)
        if hints := [name for name in tied if name in Hints.__annotations__]:
            reading.notes.append(f"Other values fit about as well for: {', '.join(hints)}.")
        return reading

    def finish(self, candidate: Candidate) -> Reading:
        """Build the network, with a stand-in if the model is a module that has one."""
        network, notes = candidate.build(), candidate.layout.describe(candidate.choices)
        if candidate.layout.is_guess:
            notes.append(
                "Weights do not fix a forward pass, so this one is a guess. To be sure, pass the "
                "module itself."
            )
        stand_in, no_proof, half = None, None, half_precision(self._original)
        box = network
        if not self.is_weights and isinstance(box, BlackBox) and isinstance(box.model, nn.Module):
            if stand_in := find_stand_in(box, box.model, self._hints):
                network, no_proof = verified(box, stand_in.build())
                stand_in = None if network is box else stand_in
            if half:  # the answers are the module's own, and the rest is from its float32 copy
                module = private_copy(self._original, as_float=False)
                network = StandIn(BlackBox(module, box.call._replace(dtype=half)), network)
        if half:
            no_proof = "The model is in half precision, and the proof allows only for float32."
        notes += [no_proof, *self._notes] if no_proof else self._notes
        earlier = partial(self._earlier, candidate, stand_in)
        return Reading(network, notes, earlier, candidate.tokens, no_proof)

    def assumptions(self, candidate: Candidate) -> str:
        return " ".join(candidate.layout.describe(candidate.choices))

    def failure(self, cause: str) -> GrokscopeError:
        """Return the error for a model that no reading fits. For weights, that may be our fault."""
        if not self.is_weights:
            return GrokscopeError(cause)
        return GrokscopeError(
            f"Could not reconstruct this model. {cause} Its weights alone say nothing about how "
            "good the network is. In Python, pass the module itself:\n"
            "    model.load_state_dict(torch.load(PATH))  # model is an instance of your class\n"
            "    print(grokscope.analyze(model))"
        )

    def _layouts(self, shape: Shape | None) -> list[Layout]:
        if shape not in self._layouts_by_shape:
            counts = self._counts or prompts.input_counts(self._hints, shape)
            found = self._find_layouts(shape, counts)
            self._layouts_by_shape[shape] = [one for one in found if one.options["tokens"]]
        return self._layouts_by_shape[shape]

    def _find_layouts(self, shape: Shape | None, counts: Sequence[int]) -> list[Layout]:
        if is_array(self._model):
            return [array_layout(self._model, self._hints, shape, counts)]
        if not self.is_weights:
            return callable_layouts(self._model, self._hints, shape, counts)
        usable = settings.supported(self._settings)
        if odd := {k: v for k, v in self._settings.items() if k not in {*usable, *self._hints}}:
            raise self.failure(f"Its settings have {odd}, which grokscope cannot rebuild.")
        if not (found := weight_layouts(self._tensors, self._hints, usable, shape, counts)):
            raise self.failure(
                f"Its tensors are in no layout that grokscope knows: {describe(self._tensors)}."
            )
        return found

    def _earlier(self, chosen: Candidate, stand_in: Candidate | None, checkpoint: Any) -> Network:
        source = series.opened(checkpoint, self._model)
        if isinstance(source, nn.Module):
            source = source.state_dict() if self.is_weights else private_copy(source)
        source = all_tensors(source) if self.is_weights else logits_or_same(source)
        if not self.is_weights and not (callable if callable(self._model) else is_array)(source):
            raise GrokscopeError("It is another kind of model than the final one.")
        network = chosen.layout.build(source, chosen.choices)
        if stand_in and isinstance(network, BlackBox) and isinstance(network.model, nn.Module):
            weights = all_tensors(network.model.state_dict())
            rebuilt = stand_in.layout.build(weights, stand_in.choices)
            return verified(network, rebuilt)[0]
        if not self.is_weights:
            _check_runs(network)
        return network


def _check_hidden(model: Any, hidden: str) -> None:
    if not isinstance(model, nn.Module):
        raise GrokscopeError("`hidden` names a layer of an nn.Module, and this is not one.")
    if hidden not in (layers := [name for name, _ in model.named_modules() if name]):
        raise GrokscopeError(f"The module has no layer {hidden!r}. It has: {', '.join(layers)}.")


def _check_runs(network: Network) -> None:
    try:
        logits = network.run(*(torch.full((2,), n - 1, device="cpu") for n in network.sizes)).logits
    except Exception as error:  # the user's code
        raise GrokscopeError(f"Called as the final model is, it raised {error!r}.") from None
    if logits.shape[1] != network.classes:
        raise GrokscopeError("It has fewer logits than the final model.")
