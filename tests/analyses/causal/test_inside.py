import pytest
import torch
from torch import nn

import grokscope as gs
from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.causal.sites import Patch
from grokscope.interop.black_box import as_network
from grokscope.interop.sequence_calls import AtEveryPosition, SequenceCall
from grokscope.models.folded import freeze
from grokscope.models.recurrent import Recurrent

TOKENS, DONORS = torch.randint(9, (2, 12, 6), generator=torch.Generator().manual_seed(0))
PAIRS, OTHER_PAIRS = [*TOKENS[:, :2].T], [*DONORS[:, :2].T]


def transformer(**options):
    sizes = {"d_model": 16, "heads": 3, "d_head": 4, "d_mlp": 10, "layers": 2}
    return gs.Transformer(10, n_ctx=6, layer_norm=True, **sizes, **options).requires_grad_(False)


class Twice(nn.Module):
    def forward(self, x):
        return 2 * x, None


class Foreign(nn.Module):
    """Its positions come first, a submodule returns a tuple, and its ReLU works in place."""

    def __init__(self):
        super().__init__()
        with torch.random.fork_rng():
            torch.manual_seed(0)
            self.embed, self.rnn, self.head = nn.Embedding(9, 8), nn.LSTM(8, 5, 2), nn.Linear(5, 9)
        self.twice = Twice()

    def forward(self, tokens):
        states, _ = self.rnn(self.embed(tokens.T))
        return self.head(self.twice(states)[0].relu_()).transpose(0, 1)


def test_places_have_their_axes():
    inside = Inside.of_sequences(transformer(), TOKENS)
    assert inside.place("blocks.1.attn.hook_z")[1:4] == (("position", "head", "neuron"), 3, 4)
    assert inside.place("blocks.0.attn.hook_pattern").axes == ("head", "position", "key")
    assert inside.places[0].name == "hook_embed"
    with pytest.raises(gs.GrokscopeError, match=r"no place 'z'.*hook_embed"):
        inside.place("z")
    with pytest.raises(gs.GrokscopeError, match="no head 3: they are 0 to 2"):
        inside.read(TOKENS, [inside.site("blocks.0.attn.hook_z", head=3)])


@pytest.mark.parametrize(
    ("model", "place"),
    [
        (transformer(), "blocks.0.hook_resid_post"),
        (Recurrent(9, cell="lstm", d_model=6, layers=2), "rnn.state"),
        (Recurrent(9, cell="gru", d_model=6), "hook_state"),
        *((Foreign(), place) for place in ("embed", "rnn", "rnn.state", "twice", "relu")),
    ],
)
def test_swapping_a_whole_layer_gives_the_donors_logits(model, place):
    inside = Inside.of_sequences(model, TOKENS)
    swapped = inside.interchange(TOKENS, DONORS, [inside.site(place)])
    torch.testing.assert_close(swapped, model(DONORS))
    assert not torch.allclose(swapped, model(TOKENS))


@pytest.mark.parametrize("model", [Recurrent(9, cell="gru", d_model=6, layers=2), Foreign()])
def test_a_swapped_state_reaches_later_positions(model):
    inside = Inside.of_sequences(model, TOKENS)
    swapped = inside.interchange(TOKENS, DONORS, [inside.site("rnn.state", position=2)])
    spliced = torch.cat([DONORS[:, :3], TOKENS[:, 3:]], 1)
    torch.testing.assert_close(swapped[:, 2:], model(spliced)[:, 2:])
    torch.testing.assert_close(swapped[:, :2], model(TOKENS)[:, :2])


@pytest.mark.parametrize(
    ("network", "place"),
    [
        (freeze(gs.MLP(9, d_model=6, d_mlp=8)), "hook_post"),
        (freeze(transformer(d_vocab_out=9)), "blocks.1.hook_resid_pre"),
        (as_network(Foreign().requires_grad_(False), (9, 9), 9), "twice"),
    ],
)
def test_a_table_is_swapped_in_its_own_numbering(network, place):
    inside = Inside.of_network(network)
    swapped = inside.interchange(PAIRS, OTHER_PAIRS, [inside.site(place)])
    torch.testing.assert_close(swapped, network.run(*OTHER_PAIRS).logits)


def test_only_the_site_changes():
    inside, name = Inside.of_sequences(transformer(), TOKENS), "blocks.0.attn.hook_z"
    each = torch.arange(12) % 6
    basis = torch.tensor([[0.6], [0.8]])
    site = inside.site(name, position=each, head=1, neurons=[0, 3], basis=basis)
    (before,), (after,) = (
        inside.read(TOKENS, [inside.site(name)], edits) for edits in ([], [Patch(site, 0)])
    )
    old = before[torch.arange(12), each][:, [4, 7]]
    before[torch.arange(12)[:, None], each[:, None], [4, 7]] = old - old @ basis @ basis.T
    torch.testing.assert_close(after, before)
    assert (site.control().rank, site.control().width) == (1, 12)


def test_rerunning_skips_only_what_cannot_change():
    inside = Inside.of_sequences(transformer(), TOKENS)
    rerun = inside.rerun(TOKENS)
    for place in inside.hooks.places:
        edits = [Patch(inside.site(place, position=3), 0.5)]
        torch.testing.assert_close(rerun(edits), inside.logits(TOKENS, edits))
    torch.testing.assert_close(rerun([]), inside.module(TOKENS))


class AtTheEnd(nn.Module):
    """Answers once, from a GRU's last output. `pooled` depends on later tokens."""

    def __init__(self):
        super().__init__()
        self.inner = Recurrent(9, cell="gru", d_model=6)
        self.pooled, self.last = nn.Identity(), nn.Identity()

    def forward(self, tokens):
        logits = self.inner(tokens)
        self.pooled(logits - logits.mean(1, keepdim=True))
        return self.last(logits[:, -1].clone())


@pytest.mark.parametrize(
    ("make", "call", "place", "usual"),
    [
        (AtTheEnd, SequenceCall(positions="prefixes"), "inner.rnn.state", "rnn.state"),
        (AtTheEnd, SequenceCall(positions="prefixes"), "inner.hook_embed", "hook_embed"),
        *(
            (transformer, call, name, name)
            for call in (SequenceCall(positions="prefixes"), SequenceCall(width=6))
            for name in ("blocks.0.attn.hook_pattern", "blocks.1.hook_resid_pre")
        ),
    ],
)
def test_a_module_that_is_run_in_another_way_has_the_usual_places(make, call, place, usual):
    module, tokens, donors = make(), TOKENS[:, :4], DONORS[:, :4]
    wrapped = Inside.of_sequences(AtEveryPosition(module, call), tokens)
    plain = Inside.of_sequences(getattr(module, "inner", module), tokens)
    found, expected = (
        inside.interchange(tokens, donors, [inside.site(name, position=1)])
        for inside, name in ((wrapped, place), (plain, usual))
    )
    torch.testing.assert_close(found, expected)
    assert not torch.allclose(found, plain.logits(tokens))


def test_run_on_prefixes_one_vector_becomes_one_for_each_position():
    module = AtTheEnd()
    inside = Inside.of_sequences(
        AtEveryPosition(module, SequenceCall(positions="prefixes")), TOKENS
    )
    torch.testing.assert_close(inside.read(TOKENS, [inside.site("last")])[0], module.inner(TOKENS))
    assert "pooled" not in inside.hooks.places
