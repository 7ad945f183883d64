"""Folders that `transformers` saved. GPT-2 is read without that library, and the rest with it.

The library is handed a configuration and tensors, never a path, so it reads no file, runs no code
from one, and has nothing to fetch.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from grokscope.errors import GrokscopeError
from grokscope.interop.buffers import usable_subsets
from grokscope.interop.files import read_file
from grokscope.interop.forward_passes import forward_passes, rebuild
from grokscope.interop.saved import SavedModel
from grokscope.interop.settings import read_json, recognise, supported
from grokscope.interop.state_dicts import all_tensors
from grokscope.models.transformer import Transformer
from grokscope.progress import stage

_WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_GPT2_DEFAULTS = {"n_head": 12, "activation_function": "gelu_new"}
_GPT2 = {
    **dict.fromkeys(("causal", "norm_first"), True),
    **dict.fromkeys(("rms_norm", "scaled_embedding"), False),
    "attention_scale": "d_head",
    "pooling": "last",
}
_GPT2_CLASSES = ("GPT2LMHeadModel", "GPT2Model")
_HEADS = ("SequenceClassification", "TokenClassification", "MaskedLM")
_LOAD_IT = "Load the model in Python, and pass the module to grokscope.analyze."


class Pretrained(NamedTuple):
    folder: Path
    config: dict[str, Any]

    @classmethod
    def at(cls, path: Path) -> Self | None:
        """Recognise such a folder, given it, its weights or its configuration."""
        folder = path.parent if path.name in (*_WEIGHTS, "config.json") else path
        config = read_json(folder / "config.json")
        if not (isinstance(config, dict) and isinstance(config.get("model_type"), str)):
            return None
        is_theirs = config["model_type"] == "gpt2" or "transformers_version" in config
        return cls(folder, config) if is_theirs or "architectures" in config else None

    @property
    def kind(self) -> str:
        return str(self.config["model_type"])

    def read(self) -> SavedModel | nn.Module:
        """Return weights that our transformer can take, or else the library's module."""
        return self.as_gpt2() or self._module()

    def as_gpt2(self) -> SavedModel | None:
        """Return None unless our transformer can compute exactly what this model does."""
        self._check_is_standard()
        settings = _GPT2 | recognise(_GPT2_DEFAULTS | self.config)
        if self.kind != "gpt2" or settings != supported(settings) or self._head != "CausalLM":
            return None
        saved = SavedModel(self._weights(), self.folder / "config.json")
        weights = usable_subsets(all_tensors(saved))[0]
        is_whole = self.config.get("tie_word_embeddings", True) or "lm_head.weight" in saved
        passes = forward_passes(weights, {}, settings, has_one_answer=False)
        if not (is_whole and passes and "heads" in passes.recorded):
            return None
        saved.settings, saved.notes = settings, []
        if self._class not in ("", *_GPT2_CLASSES):
            saved.notes = [f"Its class, {self._class}, is taken to compute what GPT-2 does."]
        return saved

    @property
    def _class(self) -> str:
        names = self.config.get("architectures")
        return str(names[0]) if isinstance(names, list) and names else ""

    @property
    def _head(self) -> str:
        return next((head for head in _HEADS if self._class.endswith(head)), "CausalLM")

    def _check_is_standard(self) -> None:
        for key, what in ("auto_map", "code of its own"), ("quantization_config", "a quantiser"):
            if self.config.get(key):
                raise GrokscopeError(
                    f"The model in {self.folder} needs {what}, which grokscope never runs. "
                    f"{_LOAD_IT}"
                )

    def _weights(self) -> dict[str, Tensor]:
        for name in _WEIGHTS:
            index = read_json(self.folder / f"{name}.index.json")
            shards = index.get("weight_map") if isinstance(index, dict) else None
            if (self.folder / name).exists() or not isinstance(shards, dict):
                shards = {"": name}
            files = sorted({self.folder / Path(str(one)).name for one in shards.values()})
            if any(file.exists() for file in files):
                parts = (part for part in map(read_file, files) if isinstance(part, dict))
                return {key: w for part in parts for key, w in part.items()}
        raise GrokscopeError(f"{self.folder} has a config.json, but no {' or '.join(_WEIGHTS)}.")

    def _module(self) -> nn.Module:
        weights = self._weights()
        all_tensors(weights)  # which refuses NaN
        with stage("Loading transformers"), _library(self) as library:
            # An implementation may be named as a repository, which would be fetched and run.
            own = {
                key: value
                for key, value in self.config.items()
                if not key.startswith("_") and "implementation" not in key and "kernels" not in key
            }
            try:
                config = library.AutoConfig.for_model(**own)
                head = {"CausalLM": "CAUSAL_LM", "MaskedLM": "MASKED_LM"}.get(self._head)
                head = head or self._head.replace("Class", "_Class").upper()
                kind = getattr(library, f"MODEL_FOR_{head}_MAPPING")[type(config)]
                module, report = kind.from_pretrained(
                    None,
                    config=config,
                    state_dict=weights,
                    attn_implementation="eager",
                    output_loading_info=True,
                )
            except Exception as error:  # each architecture raises its own kinds
                cause = str(error).partition("\n")[0].partition(". ")[0][:160]
                raise GrokscopeError(
                    f"transformers {library.__version__} cannot build the {self.kind} model in "
                    f"{self.folder} ({cause}). {_LOAD_IT}"
                ) from None
        if odd := sorted({*report["missing_keys"], *report["unexpected_keys"]}):
            raise GrokscopeError(
                f"The weights in {self.folder} are not those of a {kind.__name__}: they differ in "
                f"{', '.join(odd[:4])}. {_LOAD_IT}"
            )
        loaded: nn.Module = module.float()
        return loaded


def read_gpt2(folder: Path) -> Transformer:
    """Return a GPT-2 folder's model, ready to run."""
    found = Pretrained.at(folder)
    if not (saved := found and found.as_gpt2()):
        raise GrokscopeError(f"{folder} holds no GPT-2 that grokscope can rebuild.")
    weights = usable_subsets(all_tensors(saved))[0]
    passes = forward_passes(weights, {}, saved.settings, has_one_answer=False)
    assert passes
    chosen = {name: values[0] for name, values in passes.options.items()}
    return rebuild(weights, chosen).eval().requires_grad_(False)


@contextmanager
def _library(wanted_for: Pretrained) -> Iterator[Any]:
    """Import `transformers`, and keep it from printing or drawing the user's random numbers."""
    try:
        import transformers  # optional, and slow to import
    except ImportError:
        raise GrokscopeError(
            f"The {wanted_for.kind} model in {wanted_for.folder} can be loaded only by "
            "transformers. Install that: pip install transformers"
        ) from None
    logging: Any = transformers.logging
    verbosity, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        with torch.random.fork_rng(devices=[]):
            yield transformers
    finally:
        logging.set_verbosity(verbosity)
        if has_bars:
            logging.enable_progress_bar()
