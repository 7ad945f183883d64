import numpy as np
import pytest
import torch
from analyses.causal.planted import Bench, induction, induction_examples
from torch import nn
from torch.nn import functional

import grokscope as gs
from grokscope.analyses.base import Known
from grokscope.analyses.causal.inside import Inside
from grokscope.analyses.causal.sites import Patch
from grokscope.analyses.heads.analyser import HeadFields, HeadRoles
from grokscope.analyses.heads.roles import attention_shift
from grokscope.tasks.sequences.examples import SequenceExamples

EXAMPLES = induction_examples(400)
TOKENS = torch.tensor(EXAMPLES.tokens[:5])


def findings(model, untrained=None):
    subject = Bench(model, EXAMPLES, "abcdefgh").subject
    subject.untrained = lambda: untrained and Bench(untrained, EXAMPLES).subject
    fields = HeadRoles().measure(subject, Known({"outcome": "generalised"}, None, False)).fields
    return " ".join(HeadRoles().claims(HeadFields(**fields), subject, None).findings)


class Rewritten(nn.Module):
    """The induction circuit, with its attention written in each of the usual ways."""

    def __init__(self, style):
        super().__init__()
        self.ours, self.style = (induction(),), style
        self.stream = nn.Identity()

    def forward(self, tokens):
        (ours,), length = self.ours, tokens.shape[1]
        x = ours.W_E[tokens] + ours.positions(length)
        for attn in (block.attn for block in ours.layers):
            q, k, v = (f(x).transpose(1, 2) for f in (attn.query, attn.key, attn.value))
            scores = q @ k.mT * attn.scale + torch.full((length, length), -torch.inf).triu(1)
            if self.style == "fused":
                z = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
            elif self.style == "einsum":
                z = torch.einsum("bkhd,bhqk->bhqd", v.transpose(1, 2), scores.softmax(-1))
            elif self.style == "flat":
                z = torch.bmm(scores.flatten(0, 1).softmax(-1), v.flatten(0, 1)).view(v.shape)
            else:
                z = functional.softmax(scores, dim=-1) @ v
            x = self.stream(x + attn.output(z.transpose(1, 2)))
        return x @ ours.W_U


@pytest.mark.parametrize("style", [None, "fused", "einsum", "flat", "plain"])
def test_each_head_gets_its_role(style):
    heads = Bench(Rewritten(style) if style else induction(), EXAMPLES, "abcdefgh").heads
    assert heads.attends_to.to_dict() == {
        "0.0": "the previous position",
        "0.1": "position 0",
        "1.0": "all positions about evenly",
        "1.1": "the token after an earlier copy of the current token",
    }
    assert heads.queries[["0.0", "1.1"]].tolist() == ["prompt", "answers"]
    assert [*heads.index[heads.accuracy_without < 0.5]] == ["0.0", "1.1"]
    assert heads.attends_to_answer["1.1"] == 1
    assert heads.moves_token.min() > 0.99 > 0.1 > heads.moves_position.max()


def test_a_head_that_moves_something_else_is_told_apart():
    model = induction()
    model.layers[0].attn.W_V[1] = torch.eye(40)[:, 32:]
    model.layers[0].attn.W_Q[1] = 0
    model.layers[1].attn.W_V[0] = torch.eye(40)[:, 8:16]
    heads = Bench(model, EXAMPLES).heads.filter(like="moves")
    assert heads.idxmax(axis=1)[["0.1", "1.0"]].tolist() == [
        "moves_position",
        "moves_previous_token",
    ]


def test_a_random_head_gets_no_rule():
    model = induction()
    noise = torch.randn(2, 8, 8, generator=torch.Generator().manual_seed(0))
    model.layers[1].attn.W_Q[0, :8], model.layers[1].attn.W_K[0, :8] = 2 * noise
    assert Bench(model, EXAMPLES).heads.attends_to.isna().tolist() == [False, False, True, False]


def test_the_sentences_give_the_circuit_and_the_heads_that_never_moved():
    untrained = induction()
    untrained.layers[0].attn.W_Q[0] = untrained.layers[1].attn.W_Q[1] = 0
    text = findings(induction(), untrained)
    assert "head 0.0 gives 100% of its attention to the previous position" in text
    assert "Any one of heads 0.1 and 1.0 can go" in text
    assert "The attention of heads 0.1 and 1.0 has hardly moved" in text
    assert "Attention has hardly moved" in findings(induction(), induction())
    assert "hardly moved" not in findings(induction())


def test_a_model_without_attention_has_no_heads():
    model = nn.Sequential(nn.Embedding.from_pretrained(torch.eye(8)), nn.Softmax(-1))
    assert findings(model) == ""
    with pytest.raises(gs.GrokscopeError, match="no attention"):
        _ = Bench(model, EXAMPLES).heads


def check_heads(module, call, output_map):
    """Its heads must change nothing when read, and removing one must equal zeroing its weights."""
    inside = Inside(module, call, lambda size: [TOKENS[:1].repeat(size, 1)])
    assert inside.attention_layers == [0, 1]
    site = inside.site("blocks.1.attn.hook_z", head=1)
    same = Patch(site, inside.read(TOKENS, [site])[0])
    torch.testing.assert_close(inside.logits(TOKENS, [same]), before := call(TOKENS))
    without = inside.logits(TOKENS, [Patch(site, 0)])
    output_map[:, 8:16] = 0
    torch.testing.assert_close(without, call(TOKENS))
    assert not torch.allclose(without, before)


def test_pytorchs_own_attention_has_heads():
    with torch.random.fork_rng():
        torch.manual_seed(0)
        layer = nn.TransformerEncoderLayer(16, 2, 8, batch_first=True)
        parts = nn.ModuleList([nn.Embedding(8, 16), nn.TransformerEncoder(layer, 2)])
    embed, encoder = parts.eval().requires_grad_(False)
    mask = nn.Transformer.generate_square_subsequent_mask(8)
    weights = encoder.layers[1].self_attn.out_proj.weight
    check_heads(parts, lambda tokens: encoder(embed(tokens), mask), weights)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:::(?!grokscope)")
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
def test_hugging_faces_models_have_heads_and_layers(attention):
    import transformers

    sizes = {"hidden_size": 32, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=8, num_hidden_layers=2, intermediate_size=8, **sizes
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)
    model.eval().requires_grad_(False)

    def call(tokens):
        return model(tokens).logits

    inside = Inside(model, call, lambda size: [TOKENS[:1].repeat(size, 1)])
    layers = inside.matching("layers.*")
    assert [place.name for place in layers] == ["model.layers.0", "model.layers.1"]
    sites = [inside.site("model.embed_tokens"), inside.site("model.layers.0.self_attn")]
    torch.testing.assert_close(
        inside.interchange(TOKENS, TOKENS.flip(0), sites), call(TOKENS.flip(0))
    )
    check_heads(model, call, model.model.layers[1].self_attn.o_proj.weight)


def test_a_run_is_compared_with_its_own_start(sorter):
    assert max(sorter.analysis.attention_shift[0]) > 0.2
    assert min(one.accuracy_without for one in sorter.analysis.head_roles.roles) < 0.5
    start = gs.study(sorter, step=0).analysed.subject
    assert attention_shift(start, start.untrained()) == [[0]]


@pytest.mark.parametrize("is_by_position", [False, True])
def test_copying_by_content_is_told_from_copying_by_position(is_by_position):
    rows = np.random.default_rng(0).random((200, 7)).argsort(1)[:, :4]
    tokens, targets = np.c_[rows, np.full(200, 7), rows[:, :3]], np.c_[0 * rows - 100, rows]
    model = induction()
    if is_by_position:
        attn = model.layers[1].attn
        attn.W_Q[1], attn.W_K[1] = 60 * torch.eye(40)[:, 32:].roll(4, 1), torch.eye(40)[:, 32:]
    rule = Bench(model, SequenceExamples(tokens, targets), "abcdefgh").heads.attends_to["1.1"]
    assert ("first to last" in rule, "earlier copy" in rule) == (is_by_position, not is_by_position)
