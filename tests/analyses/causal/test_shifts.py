import pytest
import torch

from grokscope.analyses.causal.scoring import score_logits
from grokscope.analyses.causal.shifts import score_shifts


@pytest.mark.parametrize("n", [1, 2, 30])
@pytest.mark.parametrize("scale", [0, 0.1, 3, 1000])
def test_it_matches_scoring_each_shift_by_itself(n, scale):
    generator = torch.Generator().manual_seed(0)
    logits, shifts = (scale * torch.randn(4, k, n, generator=generator).double() for k in (50, 5))
    answers = torch.arange(4) % n
    logits[torch.arange(4), :25, answers] += 4 * scale
    shifts[:, 0] = -logits[:, 0]  # a tie
    expected = [
        score_logits((logits + shift[:, None]).flatten(0, 1), answers.repeat_interleave(50))
        for shift in shifts.unbind(1)
    ]
    found = score_shifts(logits, shifts, answers).flatten(0, 1)
    assert torch.allclose(found, torch.stack(expected, 1), rtol=1e-9, atol=1e-300)
