"""The neurons' activation functions, as operations of a program."""

import math

from grokscope.kernels.compiler import inline, kernel
from grokscope.kernels.softmax import exp
from grokscope.kernels.vectors import (
    LINE,
    Floats,
    Vector,
    absolute,
    load_line,
    maximum,
    store,
    where_positive,
)

SMOOTH = "square", "gelu", "gelu_new"
"""The functions that `smooth` computes, by their numbers."""

_DENSITY = 1 / math.sqrt(2 * math.pi)
_TANH, _CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715
# Abramowitz and Stegun's formula 26.2.17 for the normal distribution's tail, good to 7.5e-8.
_P, _B1, _B2 = 0.2316419, 0.319381530, -0.356563782
_B3, _B4, _B5 = 1.781477937, -1.821255978, 1.330274429


@kernel
def relu(out: Floats, x: Floats) -> None:
    """`out` is x. If LLVM knew that, it would use masked stores, which are slow on AMD."""
    for i in range(len(x)):
        for j in range(0, x.shape[1], LINE):
            store(out, i, j, maximum(load_line(x, i, j), 0))


@kernel
def relu_backward(gradient: Floats, x: Floats) -> None:
    for i in range(len(x)):
        for j in range(0, x.shape[1], LINE):
            store(gradient, i, j, where_positive(load_line(x, i, j), load_line(gradient, i, j)))


@kernel
def smooth(x: Floats, slopes: Floats, function: int) -> None:
    """Apply a function in place, and keep its derivative for the backward pass."""
    for i in range(len(x)):
        for j in range(0, x.shape[1], LINE):
            pre = load_line(x, i, j)
            if function == 0:
                factor, slope = pre, pre * 0 + 1
            elif function == 1:
                factor, slope = _normal(pre)
            else:
                factor, slope = _logistic(pre)
            store(x, i, j, pre * factor)
            store(slopes, i, j, factor + pre * slope)


@kernel
def smooth_backward(gradient: Floats, slopes: Floats) -> None:
    for i in range(len(slopes)):
        for j in range(0, slopes.shape[1], LINE):
            store(gradient, i, j, load_line(gradient, i, j) * load_line(slopes, i, j))


@inline
def _normal(x: Vector) -> tuple[Vector, Vector]:
    """Return the normal distribution function and its derivative."""
    density, t = _DENSITY * exp(-0.5 * x * x), 1 / (1 + _P * absolute(x))
    tail = density * t * (_B1 + t * (_B2 + t * (_B3 + t * (_B4 + t * _B5))))
    return tail + where_positive(x, 1 - 2 * tail), density


@inline
def _logistic(x: Vector) -> tuple[Vector, Vector]:
    """Return the approximation of `_normal` by a tanh."""
    odds = exp(absolute(x) * (-_TANH - _TANH * _CUBIC * x * x))
    tail = odds / (1 + odds)
    slope = tail * (1 - tail) * (_TANH + 3 * _TANH * _CUBIC * x * x)
    return tail + where_positive(x, 1 - 2 * tail), slope
