"""The `torch` engine: autograd on any device."""

import torch
from torch import Tensor, nn

from grokscope.runs import Checkpoint, Weights
from grokscope.spec import Spec
from grokscope.training.objectives import Objective
from grokscope.training.rates import Rate

_FLUSH_EVERY = 50  # steps: too few for a decaying moment to get from _TINY to the denormals
_TINY = 1e-30


class TorchEngine:
    def __init__(
        self, model: nn.Module, objective: Objective, spec: Spec, start: Checkpoint, device: str
    ) -> None:
        self._model, self._objective, self._step = model, objective, start.step
        self._rate = Rate(spec, start.state)
        self._optimizer = torch.optim.AdamW(
            model.parameters(),
            betas=(spec.beta1, spec.beta2),
            eps=spec.eps,
            weight_decay=spec.weight_decay,
            fused=device == "cpu" or None,
        )
        for name, parameter in self._model.named_parameters():
            _, mean, square = (torch.tensor(array, device=device) for array in start.state[name])
            step = torch.tensor(start.step, dtype=torch.float32, device="cpu")
            self._optimizer.state[parameter] = {"step": step, "exp_avg": mean, "exp_avg_sq": square}

    def advance(self, steps: int) -> None:
        for _ in range(steps):
            self._optimizer.zero_grad()
            self._optimizer.param_groups[0]["lr"] = self._rate.at(self._step)
            with torch.enable_grad():  # notebooks often switch gradients off
                for loss in self._objective.losses(self._step):
                    torch.autograd.backward(loss)
                    self._rate.observe(loss.detach())
            self._optimizer.step()
            self._step += 1
            if self._step % _FLUSH_EVERY == 0:
                self._flush_tiny_values()

    @torch.no_grad()
    def evaluate(self, *, test: bool) -> tuple[float, float]:
        return self._objective.evaluate(test=test)

    def state(self) -> Weights:
        stacks = {name: torch.stack(three).cpu().numpy() for name, three in self._tensors().items()}
        return stacks | self._rate.state()

    def _tensors(self) -> dict[str, list[Tensor]]:
        state = self._optimizer.state
        return {
            name: [weights.detach(), state[weights]["exp_avg"], state[weights]["exp_avg_sq"]]
            for name, weights in self._model.named_parameters()
        }

    def _flush_tiny_values(self) -> None:
        """A dead neuron's weights and moments decay into the denormals, which slow a CPU down."""
        for three in self._tensors().values():
            for tensor in three:
                tensor.masked_fill_(tensor.abs() < _TINY, 0)
