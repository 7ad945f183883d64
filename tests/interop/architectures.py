"""Networks as other people write them, drawn from a seed. They share no code with grokscope."""

import itertools
import math
import random

import torch
from helpers import all_pairs
from torch import nn
from torch.nn import functional

ORDER = 11
PAIRS = all_pairs(ORDER)
SUMS = PAIRS.sum(1) % ORDER
ACTIVATIONS = {"relu": torch.relu, "gelu": functional.gelu, "silu": functional.silu}
RARER = {"square": torch.square, "tanh": torch.tanh}
POOLS = {
    "last": lambda x: x[:, -1],
    "mean": lambda x: x.mean(1),
    "sum": lambda x: x.sum(1),
    "concatenate": lambda x: x.flatten(1),
}


class Perceptron(nn.Module):
    def __init__(self, rng, **fixed):
        super().__init__()
        self.parts = {
            "combine": rng.choice(["concatenate", "sum", "separate", "one-hot"]),
            "widths": rng.choice([[48], [32, 32], [40, 24], [24, 32, 24]]),
            "function": rng.choice([*ACTIVATIONS]),
            "bias": rng.random() < 0.5,
        } | fixed
        combine, widths, _, bias = self.parts.values()
        table, layer, last = rng.choice([("emb", "fc", "head"), ("z", "y", "x"), ("e", "l", "u")])
        count = {"separate": 2, "one-hot": 0}.get(combine, 1)
        self.tables = [nn.Embedding(ORDER, 16) for _ in range(count)]
        sizes = [{"sum": 16, "mean": 16, "one-hot": 2 * ORDER}.get(combine, 32), *widths, ORDER]
        self.linears = [nn.Linear(i, o, bias) for i, o in itertools.pairwise(sizes)]
        for name, modules in (table, self.tables), (layer, self.linears[:-1]):
            for i, module in enumerate(modules):
                self.add_module(f"{name}{i}", module)
        self.add_module(last, self.linears[-1])

    def forward(self, pairs):
        if self.tables:
            x = torch.stack([self.tables[0](pairs[:, 0]), self.tables[-1](pairs[:, 1])], 1)
        else:
            x = functional.one_hot(pairs, ORDER).float()
        x = POOLS.get(self.parts["combine"], POOLS["concatenate"])(x)
        for linear in self.linears[:-1]:
            x = (ACTIVATIONS | RARER)[self.parts["function"]](linear(x))
        return self.linears[-1](x)


class Block(nn.Module):
    """By hand, with one matrix for queries, keys and values, or with one each."""

    def __init__(self, width, parts):
        super().__init__()
        self.parts, bias = parts, parts["bias"]
        names = ["c_attn"] if parts["style"] == "nanoGPT" else ["q_proj", "k_proj", "v_proj"]
        self.attn = nn.ModuleDict(
            {n: nn.Linear(width, 3 * width // len(names), bias) for n in names}
        )
        self.attn["c_proj" if parts["style"] == "nanoGPT" else "o_proj"] = nn.Linear(
            width, width, bias
        )
        self.mlp = nn.ModuleDict(
            {"up": nn.Linear(width, 2 * width, bias), "down": nn.Linear(2 * width, width, bias)}
        )
        self.ln_1, self.ln_2 = (make_norm(width, parts) for _ in range(2))

    def forward(self, x):
        for norm, sublayer in (self.ln_1, self.attend), (self.ln_2, self.feed):
            x = x + sublayer(norm(x)) if self.parts["is_pre"] else norm(x + sublayer(x))
        return x

    def attend(self, x):
        *inputs, output = self.attn.values()
        qkv = torch.cat([linear(x) for linear in inputs], -1)
        q, k, v = qkv.unflatten(-1, (3, self.parts["count"], -1)).permute(2, 0, 3, 1, 4)
        z = functional.scaled_dot_product_attention(q, k, v, is_causal=self.parts["is_masked"])
        return output(z.transpose(1, 2).flatten(2))

    def feed(self, x):
        return self.mlp["down"](ACTIVATIONS[self.parts["function"]](self.mlp["up"](x)))


def make_norm(width, parts):
    kinds = {"layer": nn.LayerNorm, "rms": lambda d: nn.RMSNorm(d, 1e-5), "none": nn.Identity}
    return kinds[parts["norm"]](width)


class Attentive(nn.Module):
    def __init__(self, rng, width=16, **fixed):
        super().__init__()
        self.parts = parts = {
            "style": rng.choice(["torch", "nanoGPT", "separate"]),
            "depth": rng.choice([1, 2]),
            "count": rng.choice([1, 2, 4]),
            "norm": rng.choice(["layer", "layer", "rms", "none"]),
            "is_pre": rng.random() < 0.5,
            "is_masked": rng.random() < 0.5,
            "has_final": rng.random() < 0.5,
            "bias": rng.random() < 0.5,
            "function": rng.choice([*ACTIVATIONS]),
            "specials": rng.choice([0, 1, 2]),
            "pool": "last",
        } | fixed
        self.tok, self.pos = (nn.Embedding(n + parts["specials"], width) for n in (ORDER, 2))
        if parts["style"] == "torch":
            parts["norm"] = "layer"
            layer = nn.TransformerEncoderLayer(
                *(width, parts["count"], 2 * width, 0.0, ACTIVATIONS[parts["function"]]),
                batch_first=True,
                norm_first=parts["is_pre"],
                bias=parts["bias"],
            )
            self.encoder = nn.TransformerEncoder(layer, parts["depth"], enable_nested_tensor=False)
        else:
            self.h = nn.Sequential(*(Block(width, parts) for _ in range(parts["depth"])))
        self.ln_f = make_norm(width, parts) if parts["has_final"] else nn.Identity()
        self.head = nn.Linear(width, ORDER, parts["bias"])

    def forward(self, pairs):
        (a, b), equals = pairs.T, torch.full((len(pairs),), ORDER)
        columns = [[a, b], [a, b, equals], [a, equals + 1, b, equals]][self.parts["specials"]]
        x = self.tok(torch.stack(columns, 1)) + self.pos.weight
        if self.parts["style"] == "torch":
            mask = torch.full((len(columns),) * 2, -math.inf).triu(1)
            x = self.encoder(x, mask if self.parts["is_masked"] else None)
        else:
            x = self.h(x)
        x = self.ln_f(x)
        return self.head(POOLS[self.parts["pool"]](x))


def drawn(seed, kind=None, **fixed):
    rng = random.Random(seed)
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        return (kind or rng.choice([Perceptron, Attentive, Attentive]))(rng, **fixed)


def trained(model, steps=300, labels=SUMS, seen=slice(None)):
    """Fit a table mod 11: by default, the whole of addition."""
    optimizer = torch.optim.AdamW(
        model.parameters(), 0.01, (0.9, 0.98), weight_decay=0.5, fused=True
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0.05, steps)
    for _ in range(steps):
        optimizer.zero_grad()
        functional.cross_entropy(model(PAIRS[seen]), labels[seen]).backward()
        optimizer.step()
        schedule.step()
    return model.eval().requires_grad_(False)
