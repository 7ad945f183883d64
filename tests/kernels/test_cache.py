import shutil
from pathlib import Path

import pytest
from helpers import python

import grokscope

# A small entry point that calls a kernel from another file, as the training step does.
PROBE = """
from grokscope.kernels.compiler import entry_point
from grokscope.kernels.callee import half

@entry_point
def probe(count):
    return half(count)
"""
CALLEE = """
from grokscope.kernels.compiler import inline

@inline
def half(count):
    return count // 2
"""

SCRIPT = """
from grokscope.kernels.compiler import prepare
from grokscope.kernels.probe import probe
prepare(probe, (10,), lambda: print("compiled", end=" "))
print(probe(10))
"""


@pytest.mark.slow
def test_cache_follows_sources_and_width_and_stays_out_of_the_package(tmp_path):
    package, cache = tmp_path / "site" / "grokscope", tmp_path / "cache"
    shutil.copytree(
        Path(grokscope.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__")
    )
    (package / "kernels" / "probe.py").write_text(PROBE)
    callee = package / "kernels" / "callee.py"
    callee.write_text(CALLEE)
    before = set(package.rglob("*"))

    def run(width=16, cache=cache):
        environment = {"GROKSCOPE_VECTOR_WIDTH": width, "GROKSCOPE_CACHE_DIR": cache}
        environment |= {"PYTHONPATH": package.parent, "XDG_CACHE_HOME": tmp_path / "spare"}
        return python("-B", "-c", SCRIPT, **environment).stdout.strip()

    assert run() == "compiled 5"
    assert run() == "5"
    assert run(width=64) == "compiled 5"

    callee.write_text(CALLEE.replace("// 2", "// 1"))
    assert run() == "compiled 10"

    for file in cache.rglob("*.nb?"):
        file.write_bytes(file.read_bytes()[:40])
    assert run() == "compiled 10"
    assert run() == "10"

    assert run(cache=callee / "not a folder") == "compiled 10"
    assert set(package.rglob("*")) == before
