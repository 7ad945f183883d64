"""The page's scripts against NumPy and PyTorch."""

import re
from importlib import resources

import numpy as np
import pytest
import torch

import grokscope as gs
from grokscope.analyses.programs.expressions import NUMPY, evaluate, parse
from grokscope.analyses.programs.helpers import helpers
from grokscope.analyses.programs.pages.weights import network_for_page
from grokscope.analyses.subject import SequenceSubject
from grokscope.models.flat_mlp import FlatMLP
from grokscope.models.recurrent import Recurrent

TEMPLATES = resources.files("grokscope.analyses.programs.pages") / "templates"
EXPRESSIONS = [
    "-x[1:] ** 2 // 3 % 4 - (x[:-1] > 1) / 2",
    "m[:, None] * m[None] + x",
    "m[x % 3, x] + m[-1] + m[:, x][0] + len(x[x > 1])",
    "(m @ m.T @ m) @ x + x @ x",
    "np.stack([m, m + 1]) @ m.T",
    "x[0] if x[1] != 3 else ~(x <= 1) | (x == 2) & (x >= 2) ^ (x < 4)",
    "np.trace(np.outer(x, x) + np.eye(5)) * np.cos(np.pi * x) + np.sin(x) + np.tanh(x)",
    "np.log(np.exp(np.sqrt(np.abs(m)))) * np.sign(m) + np.round(x / 2) + np.clip(x, 1, 3)",
    "np.where(m > 0, np.maximum(x, 2), np.minimum(np.arange(5), np.arange(1, 6)))",
    "np.stack([x, np.array([1, 0, 1, 0, 1])], axis=-1)",
    *(
        f"np.{name}({array}{axis})"
        for name in (
            "all",
            "any",
            "argmax",
            "argmin",
            "cumsum",
            "max",
            "mean",
            "min",
            "prod",
            "sum",
        )
        for array in ("m", "m > 0")
        for axis in ("", ", axis=0", ", axis=-1")
    ),
    "attend(key(x) != query(x), x)",
    "attend(key(x) > query(x), x, prefer=-x, ahead=True)",
    "count(key(x) > 0, x, 5) + visible(query(x) > 1, 5) + only([1, 3], 5)",
    "ranked(np.abs(m), -2) + 3 * ranked(np.abs(m), x) + np.isin(x, [1, 3])",
    "powers_mod(3, 7)",
    "block_diagonal([p[:, :1, None], m[:, None, :2] * x[:2, None]])",
    "spell(np.abs(m) % 2, np.stack([p, p.T + np.eye(3)]))",
    "all_products([matrix_powers(p, 2), matrix_powers(p + np.eye(3)[0], 3)])",
    "all_products([matrix_powers(p, 2), matrix_powers(p + np.eye(3)[0], 3)], first_fastest=True)",
    "characters(m[:, :3], matrix_powers(p, 4), np.array([1, 2]))",
    "follow(np.abs(m) % 3, x)",
    "running_maximum(x)",
    "row_number(running_product(p[x % 3]), p)",
]
MODELS = {
    "plain": lambda: gs.Transformer(7, n_ctx=6, d_model=8, d_head=4, d_mlp=8),
    "GPT-2": lambda: gs.Transformer(
        7,
        n_ctx=6,
        d_model=8,
        d_head=4,
        d_mlp=8,
        layers=2,
        layer_norm=True,
        bias=True,
        activation="gelu_new",
        tied_embeddings=True,
    ),
    "rotary": lambda: gs.Transformer(7, n_ctx=None, d_model=8, d_head=5, d_mlp=0, rotary=True),
    "other": lambda: gs.Transformer(
        7,
        n_ctx=None,
        d_model=8,
        d_head=4,
        d_mlp=8,
        layer_norm=True,
        norm_first=False,
        sinusoidal=True,
        causal=False,
        attention_rate=0.5,
        attention_scale=2,
        activation="gelu",
    ),
    "gru": lambda: Recurrent(7, cell="gru", d_model=8, layers=2),
    "lstm": lambda: Recurrent(7, cell="lstm", d_model=8, layers=2),
    "mlp": lambda: FlatMLP(7, 6, d_mlp=8, layers=2, activation="silu"),
}


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    """Return a function that calls a JavaScript function with one argument."""
    from browser import opened

    shared = resources.files("grokscope.report") / "templates" / "shared.js"
    files = [shared, *(TEMPLATES / f"{name}.js" for name in ("expressions", "helpers", "network"))]
    path = tmp_path_factory.mktemp("scripts") / "page.html"
    code = "".join(one.read_text("utf-8") for one in files)
    path.write_text(f"<meta charset=utf-8><body data-drawn>.<script>{code}</script>", "utf-8")
    with opened(path) as page:
        yield page.evaluate


def test_every_function_of_the_language_is_among_the_examples():
    words = {*re.findall(r"\w+", " ".join(EXPRESSIONS))}
    assert {*NUMPY, *helpers()} <= words


@pytest.mark.slow
def test_expressions_have_numpys_values(script):
    rng = np.random.default_rng(0)
    for _ in range(3):
        values = {"x": rng.integers(5, size=5), "m": rng.integers(-3, 4, (3, 5))}
        values["p"] = np.array([[0, 1, 2], [1, 2, 0], [2, 0, 1]])
        given = [[*map(parse, EXPRESSIONS)], {k: v.tolist() for k, v in values.items()}]
        found = script(
            "([trees, values]) => trees.map(x => evaluate(x, new Map(Object.entries(values))))",
            given,
        )
        for text, value in zip(EXPRESSIONS, found, strict=True):
            wanted = np.asarray(evaluate(parse(text), values), float)
            np.testing.assert_allclose(
                np.asarray(value, float), wanted, atol=1e-9, err_msg=text, strict=True
            )


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_the_page_computes_pytorchs_logits(script, name):
    model, tokens = MODELS[name]().requires_grad_(False), [3, 0, 6, 6, 1]
    generator = torch.Generator().manual_seed(0)
    for weights in model.parameters():  # biases start at zero
        weights += 0.2 * torch.randn(weights.shape, generator=generator)
    about = network_for_page(SequenceSubject(None, model))
    found = script("([about, tokens]) => loadNetwork(about)(tokens).logits", [about, tokens])
    np.testing.assert_allclose(found, model(torch.tensor([tokens]))[0], atol=5e-3)
