"""Random sequences of commands, crashes and damage. Nothing is lost without a word."""

import itertools
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import pytest
from helpers import contents, same_weights
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test
from inline_cluster import run_inline

import grokscope as gs

SIZES = {"d_model": 4, "d_mlp": 4, "threads": 1, "quiet": True}
LENGTHS = 12, 25, 30
SEEDS = {"alone": 1, "sweep/runs/G-mlp-1": 1, "sweep/runs/G-mlp-2": 2}
GROUP, OTHER_GROUP = (gs.Group(gs.group(name).table, name="G") for name in ("S3", "C6"))

runs = st.sampled_from([*SEEDS])
crashes = st.none() | st.integers(0, 14)
"""How many files a command gets to write before it dies."""


class Death(BaseException):
    pass


class Holdings(NamedTuple):
    """What a user can get out of a run folder."""

    step: int = -1
    rows: frozenset = frozenset()
    """The curves' rows, as (table, step), but for the last step's."""
    snapshots: frozenset = frozenset()
    deep: bool = False
    has_warning: bool = False


class Folders(RuleBasedStateMachine):
    def __init__(self, root, straight):
        super().__init__()
        self.root, self.straight = root, straight
        self.held = dict.fromkeys(SEEDS, Holdings())
        self.kept = {"alone"}
        """The runs whose snapshots the user has asked for."""

    @initialize(deep=st.booleans(), keep=st.booleans(), crash=crashes)
    def begin(self, deep, keep, crash):
        self.train("alone", LENGTHS[0], deep, None)
        self.sweep([1], deep, keep, crash)

    @rule(name=runs, steps=st.sampled_from(LENGTHS), deep=st.booleans(), crash=crashes)
    def train(self, name, steps, deep, crash):
        """Start, resume or extend a run."""
        if name == "alone" or (self.root / name).exists():
            arguments = {"out": self.root / name, "seed": SEEDS[name], "deep": deep, **SIZES}
            if run := self.command(lambda: gs.train(GROUP, steps=steps, **arguments), crash):
                assert run.step == steps
                self.kept.add(name)

    @rule(
        seeds=st.sampled_from([[1], [2], [1, 2]]),
        deep=st.booleans(),
        keep=st.booleans(),
        crash=crashes,
    )
    def sweep(self, seeds, deep, keep, crash):
        arguments = {"seeds": seeds, "deep": deep, "keep_snapshots": keep}
        if keep and crash != 0:
            self.kept |= {f"sweep/runs/G-mlp-{seed}" for seed in seeds}
        self.command(lambda: self.run_sweep(GROUP, **arguments), crash)

    @rule(name=runs, deep=st.booleans(), crash=crashes)
    def report(self, name, deep, crash):
        self.command(lambda: gs.load(self.root / name, deep=deep).write_report(), crash)

    @rule()
    def sweep_another_table(self):
        if (self.root / "sweep/sweep.json").exists():
            before = contents(self.root)
            with pytest.raises(gs.GrokscopeError, match="another table"):
                self.run_sweep(OTHER_GROUP, seeds=3)
            assert contents(self.root) == before

    @rule(
        name=runs,
        pattern=st.sampled_from(["analysis.json", "*.csv", "checkpoints/*", "snapshots/*", "*.*"]),
        which=st.integers(0, 7),
        how=st.sampled_from(["delete", "cut", "swap"]),
    )
    def damage(self, name, pattern, which, how):
        if not (paths := sorted((self.root / name).glob(pattern), reverse=True)):
            return
        path = paths[which % len(paths)]
        other = self.straight[3 - SEEDS[name], LENGTHS[0]].path / path.relative_to(self.root / name)
        if how == "delete":
            path.unlink()
        elif how == "swap" and path.suffix == ".safetensors" and other.exists():
            shutil.copy(other, path)
        else:
            path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
        before, now = self.held[name], self.read(name)
        assert now.has_warning or (now.step == before.step and now.rows >= before.rows)
        self.held[name] = now

    def run_sweep(self, group, **arguments):
        return gs.sweep(group, out=self.root / "sweep", steps=LENGTHS[0], **arguments, **SIZES)

    def command(self, call, crash):
        """Run a command that may die or be refused, and check that it has taken nothing away."""
        writes, result = itertools.count(), None

        def replace(source, target):
            if crash is not None and next(writes) >= crash:
                raise Death
            os.replace(source, target)  # noqa: PTH105 (it stands in for Path.replace)

        with pytest.MonkeyPatch.context() as patch, suppress(Death, gs.GrokscopeError):
            patch.setattr(Path, "replace", replace)
            result = call()
        for name, before in self.held.items():
            now = self.held[name] = self.read(name)
            assert now.step >= before.step
            assert now.rows >= before.rows
            assert now.snapshots >= before.snapshots or name not in self.kept
            assert now.deep >= before.deep or now.step > before.step
        return result

    def read(self, name):
        """Analyse a run, which must write nothing and show the weights of its own training."""
        before = contents(self.root)
        try:
            run = gs.load(self.root / name)
        except gs.GrokscopeError:
            return Holdings(has_warning=True)
        rows = {
            (table, step)
            for table in ("progress", "irrep_history")
            for step in getattr(run, table).step
        }
        snapshots = set()
        for step in run.snapshot_steps[:-1]:
            with suppress(gs.GrokscopeError):
                assert same_weights(run.snapshot(step), self.weights(name, step))
                snapshots.add(step)
        assert same_weights(run.model, self.weights(name, run.step))
        warned = any(str(self.root) in warning for warning in run.analysis.warnings)
        assert contents(self.root) == before
        earlier = frozenset(row for row in rows if row[1] in (0, 10, 25) and row[1] < run.step)
        return Holdings(run.step, earlier, frozenset(snapshots), run.analysis.deep, warned)

    def weights(self, name, step):
        return self.straight[SEEDS[name], step].model


class Straight(dict):
    """Undisturbed runs, by seed and length."""

    def __init__(self, folder):
        self.folder = folder

    def __missing__(self, key):
        seed, steps = key
        out = self.folder / f"{seed}-{steps}"
        return self.setdefault(key, gs.train(GROUP, out=out, seed=seed, steps=steps, **SIZES))


@pytest.mark.parametrize(
    ("sequences", "length"), [(2, 5), pytest.param(10, 12, marks=pytest.mark.slow)]
)
def test_nothing_is_lost_without_a_word(sequences, length, tmp_path, monkeypatch):
    run_inline(monkeypatch)
    straight, roots = Straight(tmp_path), (tmp_path / str(i) for i in itertools.count())
    limits = settings(
        max_examples=sequences, stateful_step_count=length, suppress_health_check=[*HealthCheck]
    )
    run_state_machine_as_test(lambda: Folders(next(roots), straight), settings=limits)
