"""Each bound on rounding, against arithmetic that errs as far as it may in each direction."""

import itertools

import pytest
import torch
from torch.nn.functional import layer_norm

from grokscope.analyses.proofs.sorters.rounding import (
    Bounded,
    Rounding,
    RoundingError,
    check_range,
    scale,
)

U = 1e-3
COARSE = Rounding(U)


def bounded(value, error=0.0):
    value = torch.tensor(value, dtype=torch.float64)
    return Bounded(value, torch.tensor(error, dtype=torch.float64).expand_as(value))


def corners(x):
    signs = torch.tensor([*itertools.product((-1, 1), repeat=x.value.numel())])
    return x.value + signs.reshape(-1, *x.value.shape) * x.error


def assert_attained(bound, worst):
    assert (worst <= bound).all()
    torch.testing.assert_close(bound, worst, rtol=0.01, atol=0)


def test_gamma_covers_repeated_rounding_and_each_dtype_has_its_own():
    assert (1 - U) ** -100 - 1 <= COARSE.gamma(100) < 0.12
    assert 2**-24 < Rounding.of(torch.float32).unit < 2**-23.99
    assert 2**-45 < Rounding.of(torch.float64).unit < 2**-39
    with pytest.raises(RoundingError, match="too few digits"):
        Rounding.of(torch.bfloat16).gamma(128)


def test_underflow_is_covered_and_overflow_is_refused():
    single = Rounding.of(torch.float32)
    assert single.matmul(bounded([[1e-30]]), bounded([[1e-30]]), 1).error > 1e-38 * 2**40
    with pytest.raises(RoundingError, match="overflow"):
        single.matmul(bounded([[1e10]]), bounded([[-1e10]]), 1)
    with pytest.raises(RoundingError, match="overflow"):
        check_range(torch.tensor([0, -1e20]))


@pytest.mark.parametrize("error", [0.0, 0.5])
def test_a_sum(error):
    x, y = bounded([3.0, -3.0], error), bounded([1.0, 2.0], 2 * error)
    found, sums = COARSE.add(x, y), corners(x)[:, None] + corners(y)
    assert_attained(found.error, ((sums - found.value).abs() + U * sums.abs()).amax((0, 1)))


@pytest.mark.parametrize("error", [0.0, 0.5])
def test_a_product_that_cancels(error):
    x, y = bounded([[2.0, -3.0]], error), bounded([[-3.0], [-2.0]], 2 * error)
    found = COARSE.matmul(x, y, 5)
    sizes = (corners(x).abs()[:, None] @ corners(y).abs()).amax((0, 1))
    inherited = sizes - x.value.abs() @ y.value.abs()  # each product errs the same way
    assert found.value == 0
    assert_attained(found.error, inherited + ((1 + U) ** 5 - 1) * sizes)


def test_a_bias_that_cancels_the_product():
    found = COARSE.affine(bounded([[2.0, 3.0]]), torch.ones(2, 1).double(), torch.tensor([-5.0]))
    assert found.value == 0
    assert_attained(found.error, torch.tensor([[10 * ((1 + U) ** 3 - 1)]]).double())


def worst_layer_norm(x, gain, bias, eps, unit):
    """Err in the input, the mean, the variance, the scaling and the last sum, in each direction."""
    rows, width, outputs = corners(x), x.value.shape[-1], []
    for in_mean, in_variance, in_scaling, in_sum in itertools.product((-1, 1), repeat=4):
        mean = rows.mean(-1, True) + in_mean * width * unit * rows.abs().mean(-1, True)
        slip = 3 * width * unit * ((rows**2).mean(-1, True) + eps)
        variance = scale(rows, eps) ** 2 + in_variance * slip
        centred = rows - mean + in_scaling * 4 * unit * rows.abs()
        outputs.append((centred / variance.sqrt() * gain + bias) * (1 + in_sum * unit))
    return torch.cat(outputs)


@pytest.mark.parametrize(
    ("row", "error", "shift", "eps"),
    [
        ([1, -1, 0, 0], 0, 0, 1e-5),  # the mean's rounding
        ([1, -1, 0, 0], [0.1, 0.1, 0, 0], 0, 1e-5),  # the input's error, in the variance
        ([1, -1, 0, 0], [0, 0, 0.1, 0], 0, 1e-5),  # and in the mean
        ([11, 9, 10, 10], 0, 0, 1e-5),  # the variance's rounding
        ([1, -1, 0, 0], 0, 1000, 1e-5),  # the bias's
        ([1, -1, 0, 0], 0, 0, 100),
    ],
)
def test_layer_norm(row, error, shift, eps):
    x, gain = bounded(row, error), torch.tensor([2.0, -2.0, 3.0, -1.0]).double()
    bias, unit = torch.full_like(gain, shift), 1e-4
    found = Rounding(unit).layer_norm(x, gain, bias, eps)
    torch.testing.assert_close(found.value, layer_norm(x.value, [4], gain, bias, eps))
    worst = (worst_layer_norm(x, gain, bias, eps, unit) - found.value).abs().amax(0)
    assert (worst <= found.error).all()
    assert found.error.max() < 8 * worst.max()


def test_one_large_entry_is_rounded_by_its_own_size():
    assert COARSE.centred(bounded([1.0] + [0.0] * 99)).error.diff()[0] <= -4 * U


@pytest.mark.parametrize(
    ("row", "error", "eps"), [([1, -1], 0.5, 0), ([9, 9], 0, 0), ([0, 0], 0, 1)]
)
def test_the_final_scale(row, error, eps):
    x = bounded(row, error)
    slip = 3 * 2 * U * ((corners(x) ** 2).mean(-1, True) + eps)
    worst = (scale(corners(x), eps) ** 2 + slip).sqrt().max()
    assert scale(x.value, eps) < worst <= scale(x.value, eps) + COARSE.scale_error(x, eps)


@pytest.mark.parametrize("offset", [0, 30])
@pytest.mark.parametrize("width", [3, 64, 500])
def test_pytorchs_own_layer_norm_and_softmax_keep_within_the_bounds(offset, width):
    x = torch.randn(200, width, generator=torch.Generator().manual_seed(0))
    x[:, 0] += 5
    single, gain, rows = Rounding.of(torch.float32), x[0], x + offset
    found = single.layer_norm(Bounded.exact(rows.double()), gain.double(), gain.double(), 1e-5)
    assert ((layer_norm(rows, [width], gain, gain) - found.value).abs() <= found.error).all()
    exact = (15 * x).double().softmax(-1)
    allowed = single.gamma(single.softmax_steps(width)) * exact + 2**-126
    assert (((15 * x).softmax(-1) - exact).abs() <= allowed).all()


def test_a_variance_lost_in_rounding_is_refused():
    with pytest.raises(RoundingError, match="variance"):
        COARSE.layer_norm(bounded([100.0, 101.0]), torch.ones(2), torch.zeros(2), 1e-5)
