"""Read any model as a network for a table of answers, or say that it cannot be done."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from grokscope.errors import GrokscopeError
from grokscope.interop import prompts, series, settings
from grokscope.interop.arrays import array_layout, logits_or_same
from grokscope.interop.black_box import BlackBox, private_copy
from grokscope.interop.conventions import callable_layouts
from grokscope.interop.evidence import TableTrial, doubt_about, open_details
from grokscope.interop.layout import Candidate, Layout
from grokscope.interop.operations import Operation, answers_to
from grokscope.interop.prompts import Shape, Tokens
from grokscope.interop.questions import Question, choose_among
from grokscope.interop.saved import SavedModel
from grokscope.interop.search import Error, affordable, sample_inputs, search
from grokscope.interop.spare_logits import COUNTED, SpareLogits
from grokscope.interop.stand_in import StandIn, find_stand_in, own_form, verified
from grokscope.interop.state_dicts import StateDict, all_tensors, describe, half_precision, is_array
from grokscope.interop.weight_layouts import weight_layouts
from grokscope.models.network import Network
from grokscope.results import percent
from grokscope.spec import Options

TOKEN_HINTS = "template, input_offset and output_offset"

_LONGER, _FEW_POSITIONS = 5, 8
_SMALL = 100_000  # weights, up to which a trial's time goes mostly on building the model


class Reading(NamedTuple):
    network: Network
    """In the model's own numbering, from which offsets and special tokens are already removed."""
    notes: list[str]
    """What had to be assumed."""
    read_checkpoint: Callable[[Any], Network]
    """Reads an earlier checkpoint in the same way."""
    true_scores: Callable[[Any], dict[str, float]] | None
    """Scores a checkpoint with all of its logits, if `network` leaves some out."""
    final_scores: dict[str, float]
    """Likewise for the model itself. Empty if it leaves none out."""
    tokens: Tokens
    no_proof: str | None
    """Why a proof about the network would not hold for the user's model."""


class Reader:
    """The search for one model's forward pass: `search` or `likeliest`, and then `settle`."""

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

    def quick_search(self, error: Error, budget: int) -> Candidate | None:
        """Search a few seconds' worth of candidates of any shape, and fewer of a large model."""
        module = self._model.state_dict() if isinstance(self._model, nn.Module) else {}
        weights = (self._tensors if self.is_weights else module).values()
        share = min(1, _SMALL / (1 + sum(w.numel() for w in weights if torch.is_tensor(w))))
        if self.is_weights and not _has_many_positions(self._tensors):
            share *= _LONGER  # it may well be a model of a table, with many details left open
        layouts, budget = self._layouts(None), max(2, int(share * budget))
        return search(layouts, error, budget=budget, most=3 * budget // 2) if layouts else None

    def likeliest(self, shape: Shape | None = None) -> Candidate | None:
        """Return the first candidate, without looking at its answers."""
        starts = (start for layout in self._layouts(shape) for start in layout.starts())
        return next((start for start in starts if not start.tokens.is_trimmed), None)

    def settle(
        self,
        candidate: Candidate,
        table: np.ndarray,
        mask: np.ndarray | None,
        instead: Operation | None = None,
    ) -> Reading:
        """Accept a reading for this table, unless it may be wrong or another fits too.

        `instead` is another task that it does well, which confirms the reading all the same.
        """
        answers_to(candidate.build(), sample_inputs(table, None, 64))  # which refuses NaN
        if not self._hints.get("as_is"):
            tables = [instead.table, table] if instead else [table]
            self._confirm(TableTrial.on(candidate, tables, mask), is_training=mask is not None)
        spare = None
        if candidate.tokens.spare_logits and "output_offset" not in self._hints:
            spare = SpareLogits(candidate, table, mask)
        return self._finish(candidate, spare)

    def failure(self, cause: str, kind: type[GrokscopeError] = GrokscopeError) -> GrokscopeError:
        """Return the error for a model that no reading fits. For weights, that may be our fault."""
        if not self.is_weights:
            return kind(cause)
        return kind(
            f"Could not reconstruct this model. {cause}\nIts weights alone do not say how they are "
            "used. To be sure, pass the module itself, in Python:\n"
            "    model.load_state_dict(torch.load(PATH))  # model is an instance of your class\n"
            "    print(grokscope.analyze(model))"
        )

    def _confirm(self, trial: TableTrial, *, is_training: bool) -> None:
        candidate = trial.candidate
        if not trial.is_solved and not trial.is_above_chance:
            raise self.failure(
                f"The best reading gets {percent(trial.accuracy)} of this task right. "
                f"{candidate.description} Correct that with {TOKEN_HINTS}. To analyse it all the "
                "same, such as for a control, use as_is."
            )
        layouts = next(one for one in self._layouts_by_shape.values() if candidate.layout in one)
        if details := open_details(trial, layouts):
            raise self.failure(choose_among(details), Question)
        if candidate.layout.is_guess and (doubt := doubt_about(trial, is_training=is_training)):
            raise self.failure(
                f"{doubt} {candidate.description} If all that is right, give it as hints, with "
                "as_is."
            )

    def _finish(self, candidate: Candidate, spare: SpareLogits | None) -> Reading:
        """Build the network, with a stand-in if the model is a module that has one."""
        final = spare.check(candidate.layout.source) if spare else {}
        network, notes = candidate.build(), candidate.layout.describe(candidate.choices)
        if candidate.layout.is_guess:
            notes.append(
                "All figures are for that forward pass, which was rebuilt from the weights. To "
                "measure the model's own, pass the module itself."
            )
        stand_in, no_proof, half = None, None, half_precision(self._original)
        box = network
        if not self.is_weights and isinstance(box, BlackBox) and isinstance(box.model, nn.Module):
            if fast := self._own_form(box):
                network = fast
            elif stand_in := find_stand_in(box, box.model, self._hints):
                network, no_proof = verified(box, stand_in.build())
                stand_in = None if network is box else stand_in
            if half:  # the answers are the module's own, and the rest is from its float32 copy
                module = private_copy(self._original, as_float=False)
                network = StandIn(BlackBox(module, box.call._replace(dtype=half)), network)
        if half:
            no_proof = "The model is in half precision, and the proof allows only for float32."
        notes += [no_proof, *self._notes] if no_proof else self._notes
        notes += [COUNTED] * bool(spare)
        earlier = partial(self._earlier, candidate, stand_in)
        scores = (lambda one: spare.scores(self._source(one))) if spare else None
        return Reading(network, notes, earlier, scores, final, candidate.tokens, no_proof)

    def _own_form(self, box: BlackBox) -> Network | None:
        return None if "hidden" in self._hints or half_precision(self._original) else own_form(box)

    def _layouts(self, shape: Shape | None) -> list[Layout]:
        if shape not in self._layouts_by_shape:
            counts = self._counts or prompts.input_counts(self._hints, shape)
            found = self._find_layouts(shape, counts)
            found = [one.as_recorded() for one in found if one.options["tokens"]]
            if (wiring := self._hints.get("wiring")) is not None:
                if found and wiring >= len(found):
                    raise GrokscopeError(
                        f"wiring cannot be {wiring}: the last is {len(found) - 1}."
                    )
                found = found[wiring : wiring + 1]
            self._layouts_by_shape[shape] = found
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

    def _source(self, checkpoint: Any) -> Any:
        """Bring an earlier checkpoint into the form of the final model."""
        source = series.opened(checkpoint, self._model)
        if isinstance(source, nn.Module):
            source = source.state_dict() if self.is_weights else private_copy(source)
        source = all_tensors(source) if self.is_weights else logits_or_same(source)
        if not self.is_weights and not (callable if callable(self._model) else is_array)(source):
            raise GrokscopeError("It is another kind of model than the final one.")
        return source

    def _earlier(self, chosen: Candidate, stand_in: Candidate | None, checkpoint: Any) -> Network:
        network = chosen.layout.build(self._source(checkpoint), chosen.choices)
        if not self.is_weights:
            _check_runs(network)
        if isinstance(network, BlackBox) and (fast := self._own_form(network)):
            return fast
        if stand_in and isinstance(network, BlackBox) and isinstance(network.model, nn.Module):
            weights = all_tensors(network.model.state_dict())
            rebuilt = stand_in.layout.build(weights, stand_in.choices)
            return verified(network, rebuilt)[0]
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


def _has_many_positions(weights: StateDict) -> bool:
    """Whether a positional embedding is longer than any prompt for a table."""
    tables = (w for name, w in weights.items() if "pos" in name or "wpe" in name)
    return any(w.shape[:-1].numel() > _FEW_POSITIONS for w in tables)
