"""Someone else's module, function or weights, as a model of a task on sequences."""

from collections.abc import Callable
from typing import Any, NamedTuple

from torch import nn

from grokscope.analyses.causal.subjects import Original
from grokscope.analyses.subject import SequenceSubject
from grokscope.errors import GrokscopeError
from grokscope.experiment.foreign.match import ForeignModel, Match
from grokscope.experiment.foreign.sequences import examples as given
from grokscope.experiment.foreign.sequences.modules import ModuleReader
from grokscope.experiment.foreign.sequences.weights import REBUILT, Run, is_settled, settle
from grokscope.interop import series
from grokscope.interop.evidence import far_above_chance
from grokscope.interop.questions import Question
from grokscope.interop.saved import SavedModel
from grokscope.interop.sequence_layouts import saved_layout
from grokscope.interop.state_dicts import all_tensors, describe
from grokscope.results import SOLVED, percent
from grokscope.spec import Options
from grokscope.tasks.sequences.examples import Samples
from grokscope.tasks.sequences.task import SequenceTask

SETTINGS = ("length", "min_length", "values", "repeats")
"""The hints that are settings of a built-in task."""

_OF_OTHERS = {"template", "input_offset", "output_offset", "hidden", "instance", "wiring"}
_OF_OTHERS |= {"start", "mid", "pooling", "last_activation"}
_PASS_THE_MODULE = """To be sure, pass the module itself, in Python:
    model.load_state_dict(torch.load(PATH))  # model is an instance of your class
    print(grokscope.analyze(model, task=TASK))"""
_READS_AHEAD = (
    "The model sees later tokens, and in these examples those are the answers. So it is run on "
    "each prefix, as it would be when writing."
)


class _Reading(NamedTuple):
    model: nn.Module
    samples: Samples
    read_checkpoint: Callable[[Any], nn.Module]
    notes: list[str]
    remark: str | None = None
    replaced: nn.Module | None = None


def match(foreign: ForeignModel, task: SequenceTask) -> Match:
    model, hints = foreign.model, foreign.hints
    strays = [
        *sorted(_OF_OTHERS & hints.keys()),
        *["train_split"] * (foreign.train_split is not None),
    ]
    if strays:
        raise GrokscopeError(f"{strays[0]} does not apply to a model of {task.name}. Leave it out.")
    samples = given.samples_of(task, {name: hints[name] for name in SETTINGS if name in hints})
    numbering = given.our_numbering(task, samples)
    try:
        reading = _module(model, samples) if callable(model) else _weights(model, hints, samples)
        remark = numbering and _check_numbering(reading, bool(hints.get("as_is")))
    except GrokscopeError as error:
        if isinstance(error, Question) or not numbering:
            raise
        raise GrokscopeError(
            f"{error}\n{numbering} If the model was trained on other tokens, give examples of "
            f"those:\n{given.HOW_TO_GIVE_EXAMPLES}"
        ) from None

    def subject(module: nn.Module) -> SequenceSubject:
        module = given.without_reading_ahead(module, given.whole(reading.samples))
        return SequenceSubject(task, module, given=reading.samples)

    final = subject(reading.model)
    if final.model is reading.model:
        final.shared(Original, lambda: Original(reading.replaced))
    notes = [*reading.notes, *[_READS_AHEAD] * (final.model is not reading.model)]
    return Match(
        final,
        lambda checkpoint: subject(reading.read_checkpoint(checkpoint)),
        [
            *notes,
            *filter(None, [numbering]),
            *(model.notes if isinstance(model, SavedModel) else ()),
        ],
        " ".join(filter(None, [reading.remark, remark])) or None,
    )


def _module(model: Callable[..., Any], samples: Samples) -> _Reading:
    reader = ModuleReader(model, samples)

    def read_checkpoint(checkpoint: Any) -> nn.Module:
        if not callable(earlier := series.opened(checkpoint, model)):
            raise GrokscopeError("It is another kind of model than the final one.")
        return reader.read(earlier, is_final=False)

    final = reader.read(model, is_final=True)
    return _Reading(final, reader.samples, read_checkpoint, reader.notes, replaced=reader.replaced)


def _weights(saved: Any, hints: Options, samples: Samples) -> _Reading:
    if not (layout := saved_layout(saved, hints)):
        raise GrokscopeError(
            f"Could not reconstruct this model. Its tensors are not those of a transformer that "
            f"grokscope knows: {describe(all_tensors(saved))}.\n{_PASS_THE_MODULE}"
        )
    candidate, remark = next(layout.starts()), None
    likeliest = candidate.build()
    samples = given.fitted(samples, len(likeliest.W_E), likeliest.n_ctx)
    samples = given.with_logits(samples, likeliest.W_U.shape[1])
    if not is_settled(layout) and not hints.get("as_is"):
        trial = settle(layout, given.whole(samples))
        candidate = trial.candidate
        is_named = not layout.is_unfamiliar and likeliest.n_ctx is not None
        is_guess = any(len(v) > 1 and k not in layout.expected for k, v in layout.options.items())
        if not trial.is_solved and (not is_named or (is_guess and not trial.is_above_chance)):
            raise GrokscopeError(
                f"Could not reconstruct this model. The best reading gets {percent(trial.accuracy)}"
                f" of the sequences right. {candidate.description} If all that is right, give it "
                f"as hints, with as_is.\n{_PASS_THE_MODULE}"
            )
        if not trial.is_solved:
            remark = "That assumes the usual forward pass for weights with these names."
    notes = [] if is_settled(layout) else [*layout.describe(candidate.choices), REBUILT]

    def read_checkpoint(checkpoint: Any) -> nn.Module:
        source = series.opened(checkpoint, None)
        source = source.state_dict() if isinstance(source, nn.Module) else source
        return layout.build(all_tensors(source), candidate.choices)

    return _Reading(candidate.build(), samples, read_checkpoint, notes, remark)


def _check_numbering(reading: _Reading, as_is: bool) -> str | None:
    """Only good answers show that a model numbers the tokens as we do. No other way is tried."""
    run = Run(reading.model, given.spread(given.whole(reading.samples), 4096, 64))
    if not (as_is or far_above_chance(run.share_right, run.chance)):
        raise GrokscopeError(
            f"The model gets {percent(run.share_right)} of single answers right, and a constant "
            f"guess {percent(run.chance)}. It may have learned little, or it may number its tokens "
            "in another way. To analyse it all the same, such as for a control, use as_is."
        )
    return None if run.share_right >= SOLVED else "That is if it numbers its tokens as we do."
