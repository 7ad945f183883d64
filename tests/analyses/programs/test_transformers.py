"""Programs of transformers on sequences, from networks whose mechanism is known."""

from itertools import pairwise

import hand_built_transformers as built
import numpy as np
import pytest
import torch
from hand_built_transformers import POSITIONS, SAME, SEPARATOR, START, VALUES, back, build, same
from hypothesis import given
from hypothesis import strategies as st

import grokscope as gs
from grokscope.analyses.base import Known
from grokscope.analyses.programs.analyser import Programs
from grokscope.analyses.programs.helpers.attention import attend, count, key, query, ranked
from grokscope.analyses.programs.transformers.bits import packed, shared
from grokscope.analyses.programs.transformers.cases import fit_cases, is_right
from grokscope.analyses.programs.transformers.contributions import contribution
from grokscope.analyses.programs.transformers.options import Option
from grokscope.analyses.subject import SequenceSubject
from grokscope.interop.hugging_face import read_gpt2
from grokscope.models.transformer import Transformer
from grokscope.tasks.sequences.examples import Samples, SequenceExamples


def fields(subject):
    return Programs().measure(subject, Known({}, None, False)).fields


def confirmed(subject):
    """Return the program, its `predict`, and the place of each variable."""
    program = fields(subject)["program"]
    assert program.agreement >= 0.99
    assert program.is_confirmed
    assert all(step.control < 0.5 for step in program.steps)
    exec(program.source, names := {})
    return program, names["predict"], {step.name: step.place for step in program.steps}


@given(st.lists(st.integers(0, 4), min_size=1, max_size=8), st.booleans())
def test_the_helpers_do_what_loops_do(values, ahead):
    token = np.array(values)
    rule = key(token) > query(token)
    met = [[x for x in values[: None if ahead else i + 1] if x > v] for i, v in enumerate(values)]
    assert attend(rule, token, ahead=ahead).tolist() == [[*x, -1][0] for x in met]
    assert attend(rule, token, -token, ahead).tolist() == [min(x, default=-1) for x in met]
    assert count(rule, token, 5, ahead).tolist() == [[x.count(v) for x in met] for v in range(5)]
    counts = count(key(token) >= 0, token, 5)
    for rank in (0, 1, -2, -1):
        wanted = [sorted(values[:n])[rank % n] for n in range(1, len(values) + 1)]
        assert ranked(counts, rank).tolist() == wanted


def test_a_head_is_swapped_whole_only_if_the_variable_is_most_of_what_it_holds():
    rng = np.random.default_rng(0)
    own, codes = rng.integers(5, size=2000), rng.normal(size=(2, 5, 8))
    other = np.where(rng.random(2000) < 0.3, own, rng.integers(5, size=2000))
    outputs = np.stack([codes[0, own], codes[0, own] + 2 * codes[1, other]], 1)
    term, is_whole = contribution(outputs, own, [other])
    assert is_whole.tolist() == [True, False]
    change = np.diff(term(np.array([1, 3])), axis=0).reshape(2, 8)
    np.testing.assert_allclose(change, [codes[0, 3] - codes[0, 1]] * 2, atol=0.01)


@given(st.integers(1, 200), st.integers(1, 30), st.integers(0, 9))
def test_packed_truths_are_counted_as_plain_ones(positions, rows, seed):
    truths = np.random.default_rng(seed).random((rows + 1, positions)) < 0.5
    (*_, last), is_wanted = truths, np.arange(rows + 1) % 3 > 0
    counts = shared(packed(truths), packed(last), is_wanted)
    np.testing.assert_array_equal(counts, (truths & last).sum(1) * is_wanted)
    np.testing.assert_array_equal(Option.of("", "", 0, last).holds, last)


def test_an_exception_that_holds_only_on_the_first_positions_is_not_taken(monkeypatch):
    monkeypatch.setattr("grokscope.analyses.programs.transformers.cases._MOST_WORDS", 0)
    is_special = np.random.default_rng(0).random(8000) < 0.4
    misleading = is_special ^ (np.arange(8000) >= 2000)
    tests = [Option.of("cheap", "", 1, misleading), Option.of("true", "", 2, is_special)]
    answers = [Option.of("x", "", 0, ~is_special), Option.of("y", "", 0, is_special)]
    cases = fit_cases(tests, answers)
    assert [[one.code for one in case.tests] for case in cases] == [[], ["true"]]


@pytest.mark.parametrize("most_words", [0, 10**6])
def test_an_exception_that_takes_two_tests_is_found_among_noise(most_words, monkeypatch):
    monkeypatch.setattr("grokscope.analyses.programs.transformers.cases._MOST_WORDS", most_words)
    truths = np.random.default_rng(0).random((30, 5000)) < 0.5
    tests = [Option.of(str(i), "", 1, row) for i, row in enumerate(truths)]
    is_special = truths[3] & truths[17]
    cases = fit_cases(
        tests, [Option.of("x", "", 0, ~is_special), Option.of("y", "", 0, is_special)]
    )
    assert [{one.code for one in case.tests} for case in cases] == [set(), {"3", "17"}]
    assert is_right(cases).all()


def test_an_induction_circuit_is_found_in_its_own_heads_and_not_in_the_decoys():
    program, predict, places = confirmed(built.subject(built.induction()))
    assert places == {"before": "head 0.1", "fetched": "head 1.0"}
    assert "attend(key(before) == query(token), token)" in program.source
    assert program.agreement_longer == 1
    assert predict([START, 5, 9, 2, SEPARATOR, 5, 9])[4:] == [5, 9, 2]


def test_a_head_that_looks_two_back_shows_in_the_program():
    program, predict, _ = confirmed(built.subject(built.induction(looks_back=2), lambda x: x[:-1]))
    assert "key(position) == query(position) - 2" in program.source
    assert predict([START, 5, 9, 2, 7, SEPARATOR, 5])[-1] == 2


def test_two_swapped_outputs_show_in_the_program():
    outputs = np.arange(built.TOKENS)
    outputs[[3, 8]] = 8, 3
    _, predict, _ = confirmed(built.subject(built.induction(outputs=outputs)))
    assert predict([START, 3, 9, 8, SEPARATOR, 3, 9])[4:] == [8, 9, 3]


def test_outputs_in_no_order_are_a_table_that_is_marked_as_not_understood():
    outputs = np.array([*np.random.default_rng(0).permutation(VALUES), START, SEPARATOR])
    model = build([(back(2), "token", "answer")], outputs=outputs)
    program, _, _ = confirmed(built.subject(model))
    assert [one.name for one in program.form.constants if not one.is_understood] == ["TABLE"]
    assert program.numbers >= VALUES


@pytest.mark.slow
def test_the_right_answers_are_never_used():
    right = built.subject(built.induction())
    blank = [SequenceExamples(x.tokens, np.minimum(x.targets, 0)) for x in right.samples[:2]]
    wrong = SequenceSubject(None, right.model, given=Samples(*blank))
    assert fields(wrong)["program"].form == fields(right)["program"].form


def test_reversal_moves_a_variable_of_an_earlier_head():
    earlier = [("position", -SAME, "position")]
    table = SAME.copy()
    table[SEPARATOR, SEPARATOR] = 2
    model = build(
        [(back(1), "token", "a")], [([("token", table, "token"), *earlier], "a", "answer")]
    )
    _, predict, places = confirmed(built.subject(model, lambda x: x[::-1]))
    assert [*places.values()] == ["head 0.0", "head 1.0"]
    assert predict([START, 5, 9, 2, SEPARATOR, 2, 9])[4:] == [2, 9, 5]


@pytest.mark.slow
def test_a_head_may_match_two_tokens_at_once():
    def draw(rng, length):
        while True:
            values = rng.integers(5, size=length)
            if len({*pairwise(values)}) == length - 1:
                return values

    first_only = [("token", np.outer(SAME[SEPARATOR], 2 * SAME[1]), "position")]
    match = [*same("token", "a"), *same("a", "b"), *first_only]
    model = build([(back(1), "token", "a"), (back(2), "token", "b")], [(match, "token", "answer")])
    _, predict, places = confirmed(built.subject(model, draw=draw, lengths=(6, 7, 8)))
    assert sorted(places.values()) == ["head 0.0", "head 0.1", "head 1.0"]
    assert predict([START, 1, 2, 1, 3, 2, 4, SEPARATOR, 1, 2, 1, 3, 2])[7:] == [1, 2, 1, 3, 2, 4]


def test_a_head_may_count_every_third_position():
    def draw(rng, length):
        return rng.integers(2, size=length)

    gaps = np.subtract.outer(*[np.arange(POSITIONS)] * 2)
    model = build([([("position", (gaps % 3 == 0) & (gaps > 0), "position")], "token", "answer")])
    subject = built.subject(model, lambda x: x.reshape(-1, 3).mean(0).round(), draw, (3, 9, 15))
    program, _, places = confirmed(subject)
    assert places == {"counts": "head 0.0"}
    assert "% 3 == 0" in program.source


def test_a_majority_with_unequal_votes_gets_those_votes():
    def draw(rng, length):
        return rng.integers(3, size=length)

    votes = np.array([1, 1.7, 2.9, *[0] * (built.TOKENS - 3)])
    model = build([([], "token", "answer")])
    model.W_U.data *= torch.tensor(votes)
    subject = built.subject(
        model, lambda x: [np.bincount(x, votes[x]).argmax()], draw, range(5, 12)
    )
    program = fields(subject)["program"]
    assert program.agreement >= 0.97
    assert [one.name for one in program.form.constants if not one.is_understood] == ["VOTES"]


def test_the_answer_may_be_a_function_of_the_counts():
    def draw(rng, length):
        return rng.integers(4, size=length)

    model = build([([], "token", "answer")], outputs=np.arange(built.TOKENS) % 4)
    model.W_U.data *= -1
    subject = built.subject(model, lambda x: [np.bincount(x, minlength=4).argmin()], draw, [7, 9])
    program, predict, _ = confirmed(subject)
    assert "rarest = np.argmin(counts[:VALUES], axis=0)" in program.source
    assert predict([START, 0, 3, 1, 1, 2, 0, 3, SEPARATOR])[-1] == 2


def test_a_head_may_favour_a_class_of_tokens():
    def draw(rng, length):
        return rng.permutation([2 * rng.integers(7), *rng.integers(VALUES, size=length - 1)])

    is_even = (np.arange(POSITIONS) % 2 == 0) & (np.arange(POSITIONS) < VALUES)
    scores = [("token", np.outer(SAME[SEPARATOR], 20 * is_even), "token")]
    scores += [("token", np.outer(SAME[SEPARATOR], np.arange(POSITIONS)), "position")]
    model = build([(scores, "token", "answer")])
    program, predict, _ = confirmed(built.subject(model, lambda x: x[x % 2 == 0][-1:], draw))
    assert "np.isin(token, [0, 2, 4, 6, 8, 10, 12])" in program.source
    assert predict([START, 4, 3, 8, 5, 1, SEPARATOR])[-1] == 8


def test_an_output_that_is_shifted_round_needs_no_table():
    outputs = np.array([*np.roll(np.arange(VALUES), 5), START, SEPARATOR])
    model = build([(back(2), "token", "answer")], outputs=outputs)
    program, _, _ = confirmed(built.subject(model, lambda x: x[:1]))
    assert f"answer = (two_back + 5) % {VALUES}" in program.source


def test_swaps_reveal_a_token_that_the_network_reads_and_real_inputs_make_needless():
    model = build([(back(1), "token", "answer")])
    model.W_U.data[0, 5] = 100  # after a 0 it answers 5, which is what always precedes a 0
    rng = np.random.default_rng(0)
    pieces = [[5, 0], [5, 0], [5, 0], [1], [2], [3], [5]]
    tokens = np.array(
        [np.hstack([pieces[i] for i in rng.integers(7, size=9)])[:9] for _ in range(600)]
    )
    examples = SequenceExamples(tokens, np.where(np.arange(9), np.roll(tokens, 1, 1), -100))
    subject = SequenceSubject(None, model, given=Samples(examples[:300], examples[300:]))
    _, predict, _ = confirmed(subject)
    assert predict([3, 0, 2])[1:] == [5, 0]


class Classifier(torch.nn.Module):
    """Its head fetches the largest token. No transformer of ours gives its logits."""

    def __init__(self, pools):
        super().__init__()
        self.pools, self.embed = pools, torch.nn.Embedding.from_pretrained(torch.eye(VALUES))

    def forward(self, tokens):
        x = self.embed(tokens)[:, None]
        keys = x @ torch.arange(VALUES, dtype=x.dtype)[:, None]
        z = torch.nn.functional.scaled_dot_product_attention(10 * torch.ones_like(keys), keys, x)
        return 10 * (z[:, 0].mean(1) if self.pools else z[:, 0]) ** 3


@pytest.mark.parametrize("pools", [False, True])
def test_any_module_with_attention_gets_a_program_even_if_it_answers_at_its_first_token(pools):
    tokens = np.random.default_rng(0).integers(1, VALUES, size=(500, 5)) * (np.arange(5) > 0)
    targets = np.where(np.arange(5) == 4 * pools, tokens.max(1, keepdims=True), -100)
    found = gs.analyze(Classifier(pools), task=gs.sequences(tokens=tokens, targets=targets))
    assert (found.program.agreement, found.program.examples > 200) == (1, True)
    assert [(x.name, x.place, x.interchange) for x in found.program.steps] == [
        ("largest", "head 0.0", 1)
    ]


@pytest.mark.slow
def test_the_default_transformer_gets_a_short_program_on_a_task_of_the_users(tmp_path):
    def spread(rng, length):
        values = rng.integers(8, size=length).tolist()
        return values, [max(values) - min(values)]

    run = gs.train(gs.sequences(spread, min_length=2, length=6), out=tmp_path / "run", quiet=True)
    assert run.analysis.program.agreement >= 0.98
    assert run.analysis.program.numbers <= 20


def test_a_head_without_a_mask_may_look_ahead():
    causal = build([(back(-1), "token", "answer")])
    model = Transformer.from_weights(causal.state_dict(), causal=False, attention_scale=1)
    tokens = np.random.default_rng(0).integers(VALUES, size=(400, 6))
    targets = np.where(np.arange(6) < 5, np.roll(tokens, -1, 1), -100)
    examples = SequenceExamples(tokens, targets)
    subject = SequenceSubject(None, model, given=Samples(examples[:200], examples[200:]))
    _, predict, places = confirmed(subject)
    assert places == {"after": "head 0.0"}
    assert predict([4, 1, 7])[:2] == [1, 7]


def test_a_large_model_is_searched_only_on_request(monkeypatch):
    monkeypatch.setattr("grokscope.analyses.programs.transformers.finder._LARGEST", 1000)
    subject = built.subject(build([(back(2), "token", "answer")]))
    assert "needs --deep" in fields(subject)["no_program"]
    assert Programs().measure(subject, Known({}, None, True)).fields["program"].agreement == 1


def test_a_list_of_answers_is_no_program():
    outputs = np.array([*np.random.default_rng(0).permutation(VALUES), START, SEPARATOR])
    tokens = np.arange(10 * VALUES)[:, None] % VALUES
    examples = SequenceExamples(tokens, outputs.argsort()[tokens])
    model = build([([], "token", "answer")], outputs=outputs)
    subject = SequenceSubject(None, model, given=Samples(examples, examples))
    assert "too few different inputs" in fields(subject)["no_program"]


def test_a_random_network_gets_no_program_even_if_it_is_sure():
    model = Transformer(built.TOKENS, n_ctx=POSITIONS, d_model=32, heads=2, d_head=16, d_mlp=32)
    for weights in model.parameters():
        weights.data *= 4
    assert "are needed" in fields(built.subject(model))["no_program"]


@pytest.mark.parametrize("name", ["binary_majority", "copy", "dyck_depth_2", "tomita_2", "abcde"])
def test_published_models_get_short_programs_that_hold_on_longer_inputs(published, name):
    folder = published / "sequences" / name
    if not folder.is_dir():
        pytest.skip("It needs Huang et al.'s models. See CONTRIBUTING.md.")
    short, longer = (
        SequenceExamples(file["tokens"].astype(int), file["targets"])
        for file in (dict(np.load(folder / f"{one}.npz")) for one in ("examples", "longer"))
    )
    samples = Samples(short[:400], short[400:800], longer[:50])
    program = fields(SequenceSubject(None, read_gpt2(folder), given=samples))["program"]
    assert min(program.agreement, program.agreement_longer) >= 0.98
    assert program.lines <= 25
    assert program.numbers <= 50


def test_a_search_that_was_cut_short_says_so(monkeypatch):
    monkeypatch.setattr("grokscope.analyses.programs.transformers.search._MANY_TESTS", 0)
    model = Transformer(built.TOKENS, n_ctx=POSITIONS, d_model=32, heads=2, d_head=16, d_mlp=32)
    for weights in model.parameters():
        weights.data *= 4
    subject = built.subject(model)
    assert "--deep searches further" in fields(subject)["no_program"]
    assert "--deep" not in Programs().measure(subject, Known({}, None, True)).fields["no_program"]
