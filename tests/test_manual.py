"""The manual's commands, snippets and notebooks, as a reader would run them."""

import re
import shlex
from pathlib import Path

import pytest
import torch
from helpers import ordering_head, python

import grokscope as gs

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/**/*.md"))]
SHORTENED = {"train": ["--steps=2"], "sweep": ["--dry-run"], "reproduce": ["--dry-run"]}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = (line for block in blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("grokscope ")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_examples_of_extending_name_what_exists():
    text = (ROOT / "docs/architecture.md").read_text("utf-8")
    places = re.findall(r"`([\w/]+\.(?:py|html))`: `([^`]+)`", text)
    assert len(places) > 5
    for file, code in places:
        assert code in (ROOT / "tests" / file).read_text("utf-8"), file


@pytest.mark.slow
@pytest.mark.parametrize("page", [*filter(commands, PAGES)], ids=lambda page: page.stem)
def test_the_commands_run(page, cli, request):
    """The tutorial's as they stand. Elsewhere, training is cut short or only planned."""
    Path("my-table.csv").write_text("0,1,2\n1,2,0\n2,0,1\n")
    torch.save(gs.build_mlp("C113", ["freq_3"]).state_dict(), "model.pt")
    torch.save(ordering_head(5, 64).state_dict(), "model_1.pkl")
    for command in commands(page):
        extra = [] if page.stem == "tutorial" else SHORTENED.get(command[0], [])
        if "--authors" in command:
            Path("authors").symlink_to(request.getfixturevalue("published"))
            extra = []
        if "my-gpt2" in command:
            folder = request.getfixturevalue("published") / "sequences/binary_majority"
            Path("my-gpt2").symlink_to(folder)
            Path("examples.npz").symlink_to(folder / "examples.npz")
        status, out, errors = cli(*command, *(flag for flag in extra if flag not in command))
        assert (status, bool(out)) == (0, True), errors


@pytest.mark.slow
@pytest.mark.parametrize(
    "snippet", [pytest.param(one, id=page.stem) for page in PAGES for one in blocks(page, "python")]
)
def test_the_snippets_run(snippet, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Warning" not in python("-c", snippet).stderr


@pytest.mark.slow
@pytest.mark.parametrize("path", sorted(ROOT.glob("examples/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebooks_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    script = (
        "import nbclient, nbformat, sys; from jupyter_client import AsyncKernelManager as Manager;"
        "book = nbformat.read(sys.argv[1], 4);"
        "nbclient.execute(book, km=Manager(transport='ipc')); print(ascii(book))"
    )
    book = python("-c", script, path).stdout
    assert re.search("<b>(The network generalised|The model (sorts|has learned))", book)
    assert path.stem == "own-model" or "image/svg+xml" in book
