"""Transformers whose circuits are known, as each variable has a slot of the residual stream."""

import numpy as np
import torch

from grokscope.analyses.subject import SequenceSubject
from grokscope.models.transformer import Transformer
from grokscope.tasks.sequences.examples import Samples, SequenceExamples

VALUES, START, SEPARATOR, TOKENS, POSITIONS = 14, 14, 15, 16, 20
SLOTS = ("token", "position", "a", "b", "unused", "answer")
SAME = np.eye(POSITIONS)


def back(steps):
    """A head that looks this many positions back."""
    return [("position", np.eye(POSITIONS, k=-steps), "position")]


def same(at_query, at_key):
    """Scores for equal tokens. SEPARATOR prefers the first token of the list to START itself."""
    table = SAME.copy()
    table[SEPARATOR] = SAME[START]
    return [(at_query, table, at_key), ("token", -np.outer(SAME[SEPARATOR], SAME[START]), "token")]


def build(*layers, outputs=None, d_mlp=0):
    """Each head is its scores [(query's slot, table, key's slot)], what it reads and writes.

    The MLPs are random, and write only to the unused slot.
    """
    width, heads = POSITIONS * len(SLOTS), max(map(len, layers))
    model = Transformer(
        TOKENS,
        n_ctx=POSITIONS,
        d_model=width,
        layers=len(layers),
        heads=heads,
        d_head=POSITIONS * max(len(head[0]) or 1 for layer in layers for head in layer),
        d_mlp=d_mlp,
        attention_scale=1,
    )
    slot = dict(zip(SLOTS, np.split(np.eye(width), len(SLOTS), 1), strict=True))
    weights = {name: w.numpy().copy() for name, w in model.state_dict().items()}
    weights["embed.W_E"], weights["pos_embed.W_pos"] = slot["token"].T[:TOKENS], slot["position"].T
    weights["unembed.W_U"] = (
        30 * slot["answer"][:, np.arange(TOKENS) if outputs is None else outputs]
    )
    for number, layer in enumerate(layers):
        q, k, v, o = (weights[f"blocks.{number}.attn.W_{x}"] for x in "QKVO")
        q[:] = k[:] = v[:] = o[:] = 0
        for head, (scores, reads, writes) in enumerate(layer):
            for term, (at_query, table, at_key) in enumerate(scores):
                columns = slice(term * POSITIONS, (term + 1) * POSITIONS)
                q[head, :, columns], k[head, :, columns] = 12 * slot[at_query] @ table, slot[at_key]
            v[head, :, :POSITIONS], o[head, :POSITIONS] = slot[reads], slot[writes].T
        if d_mlp:
            weights[f"blocks.{number}.mlp.W_out"] @= slot["unused"] @ slot["unused"].T
    model.load_state_dict({name: torch.tensor(w) for name, w in weights.items()})
    return model


def induction(looks_back=1, **options):
    """It copies. Heads 0.0 and 1.1 are decoys: they compute something that nothing uses."""
    return build(
        [(back(looks_back + 1), "token", "b"), (back(looks_back), "token", "a")],
        [(same("token", "a"), "token", "answer"), (same("token", "b"), "token", "unused")],
        **options,
    )


def lists(answer, count, lengths, seed, draw=None):
    """START, a list, SEPARATOR and `answer(list)`. By default the list has no repeats."""
    rng, width = np.random.default_rng(seed), 2 * max(lengths) + 1
    tokens, targets = np.zeros((count, width), int), np.full((count, width), -100)
    for row, length in enumerate(rng.choice(lengths, count)):
        values = draw(rng, length) if draw else rng.permutation(VALUES)[:length]
        given = answer(values)
        tokens[row, : length + len(given) + 1] = [START, *values, SEPARATOR, *given[:-1]]
        targets[row, length + 1 : length + len(given) + 1] = given
    return SequenceExamples(tokens, targets).trimmed()


def subject(model, answer=list, draw=None, lengths=(4, 5, 6)):
    fit, fresh = (lists(answer, 200, lengths, seed, draw) for seed in range(2))
    return SequenceSubject(None, model, given=Samples(fit, fresh, lists(answer, 30, [9], 2, draw)))
