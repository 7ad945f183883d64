"""Small models with the parts, names and habits of minGPT and nanoGPT, and examples for them."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from grokscope.training.own import seeded

TOKENS, WIDTH = 7, 9


class _Block(nn.Module):
    def __init__(self, d, heads, context, bias, approximate):
        super().__init__()
        self.n_head, self.act, self.drop = heads, nn.GELU(approximate), nn.Dropout(0.1)
        self.ln_1, self.ln_2 = nn.LayerNorm(d, bias=bias), nn.LayerNorm(d, bias=bias)
        self.attn, self.mlp = nn.Module(), nn.Module()
        self.attn.c_attn, self.attn.c_proj = nn.Linear(d, 3 * d, bias), nn.Linear(d, d, bias)
        self.mlp.c_fc, self.mlp.c_proj = nn.Linear(d, 4 * d, bias), nn.Linear(4 * d, d, bias)
        self.attn.register_buffer("bias", torch.ones(1, 1, context, context).tril())

    def forward(self, x):
        split = self.attn.c_attn(self.ln_1(x)).unflatten(-1, (3, self.n_head, -1))
        z = functional.scaled_dot_product_attention(*split.permute(2, 0, 3, 1, 4), is_causal=True)
        x = x + self.drop(self.attn.c_proj(z.transpose(1, 2).flatten(2)))
        return x + self.mlp.c_proj(self.act(self.mlp.c_fc(self.ln_2(x))))


class GPT(nn.Module):
    def __init__(self, *, is_nano, tokens=TOKENS, context=12, d=12, heads=3, layers=2):
        super().__init__()
        self.is_nano, self.block_size = is_nano, context
        form = d, heads, context, not is_nano, "none" if is_nano else "tanh"
        self.transformer = nn.ModuleDict(
            {
                "wte": nn.Embedding(tokens, d),
                "wpe": nn.Embedding(context, d),
                "h": nn.ModuleList(_Block(*form) for _ in range(layers)),
                "ln_f": nn.LayerNorm(d, bias=not is_nano),
            }
        )
        self.lm_head = nn.Linear(d, tokens, bias=False)
        if is_nano:
            self.transformer.wte.weight = self.lm_head.weight

    def forward(self, idx, targets=None):
        x = self.transformer.wte(idx) + self.transformer.wpe(torch.arange(idx.shape[1]))
        for block in self.transformer.h:
            x = block(x)
        x = self.transformer.ln_f(x)
        return self.lm_head(x[:, [-1]] if self.is_nano and targets is None else x), None

    def logits(self, idx):
        return self(idx, idx)[0]


def built(make, *arguments, **options):
    """Build a module with weights so large that every detail of its forward pass matters."""
    with seeded(0):
        model = make(*arguments, **options)
        for name, weights in model.named_parameters():
            is_gain = weights.ndim == 1 and name.endswith((".weight", ".w"))
            gain = 30 if "ln_f" in name else 1  # as sure of its answers as a trained model
            nn.init.normal_(weights, gain * is_gain, 0.5 if weights.ndim > 1 else 0.1)
    return model.eval().requires_grad_(False)


def examples(logits, wrong=0, count=200, asked=slice(4, None)):
    """Return random tokens with the model's own answers as targets, but for `wrong` examples."""
    tokens = np.random.default_rng(0).integers(TOKENS, size=(count, WIDTH))
    targets = np.full_like(tokens, -100)
    with torch.no_grad():
        targets[:, asked] = logits(torch.from_numpy(tokens)).argmax(-1)[:, asked]
    targets[:wrong, -1] = (targets[:wrong, -1] + 1) % TOKENS
    return {"tokens": tokens, "targets": targets}
