"""The time from the command to an explained network, beside a plain PyTorch loop.

    python benchmarks/explained.py

Ours is the whole command. A plain loop's time is that of its steps alone, as the time of a few
steps multiplied by their number. With the paper's recipe, that number is the paper's own.
"""

import numpy as np
import peers
import torch
from quick import train
from turns import prepared, seconds_a_step

from grokscope.models.build import prompt_for
from grokscope.spec import OwnParts
from grokscope.training.building import load_model

# The task, our settings, the paper's preset, and the step by which the paper's clean-up ends.
CASES = [
    ("C113", {}, "nanda", 14_000),
    ("a/b mod 97", {"preset": "power", "steps": 4000}, None, None),
    ("S5", {}, "paper", 120_000),
]


def plain_step(task, settings):
    spec, data, start, _ = prepared(task, settings | {"device": "cpu"})
    inputs, labels = [*map(torch.tensor, data.train.inputs)], torch.tensor(data.train.labels).long()
    if spec.model != "mlp":
        named, prompt = (
            dict(zip("ab", inputs, strict=True)),
            prompt_for(spec, data.table.shape, data.classes),
        )
        inputs = [named[one] if one in named else 0 * labels + one for one in prompt.tokens]
    tokens = torch.stack(inputs, 1).long()

    def make():
        model = load_model(spec, OwnParts(), data, start.weights)

        def loss(_):
            batch = torch.randperm(len(labels))[: spec.batch_size]
            logits = model(tokens[batch])
            logits = logits if spec.model == "mlp" else logits[:, -1]
            return torch.nn.functional.cross_entropy(logits.double(), labels[batch])

        return peers.torch_steps(model, loss, spec), None

    return np.median([seconds_a_step(make, 8) for _ in range(5)])


def main():
    print("| Task | Explained | Steps | grokscope | Plain loop, our recipe | The paper's recipe |")
    print("|---" * 6 + "|")
    for task, settings, preset, papers_steps in CASES:
        flags = [f"--{name}={value}" for name, value in settings.items()]
        train(task, *flags[:1], "--steps=25")  # compiles the kernels
        result, seconds, _ = train(task, *flags)
        plain = result["step"] * plain_step(task, settings)
        papers = papers_steps * plain_step(task, {"preset": preset}) if preset else plain
        times = " | ".join(f"{one:,.0f} s" for one in (seconds, plain, papers))
        print(f"| {task} | {result['explained']} | {result['step']:,} | {times} |", flush=True)


if __name__ == "__main__":
    main()
