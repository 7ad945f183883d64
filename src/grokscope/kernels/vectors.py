"""SIMD vectors of float32 as a Numba type.

A vector is an LLVM value such as `<16 x float>`, which LLVM splits into the host's registers.
`+ - * /` work on vectors and broadcast scalars, and `x + y * z` becomes one fused instruction.
"""

import operator
from collections.abc import Callable, Iterator
from functools import partial, reduce
from typing import Any, TypeAlias, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from grokscope.kernels.host import WIDTH

BLOCK = 64
"""Floats in a block: the vector with one lane for each bit of a mask."""

LINE = 16
"""Floats in a cache line: the narrowest vector in most kernels."""

HALF_LINE = 8

REGISTER = LINE if WIDTH == BLOCK else HALF_LINE
"""Floats in one register of AVX-512 or of AVX2."""

Floats: TypeAlias = NDArray[np.float32]
Masks: TypeAlias = NDArray[np.uint64]
Indices: TypeAlias = NDArray[np.uint32]
Vector: TypeAlias = Any  # exists only in compiled code

_FLOAT, _INT, _LONG = ir.FloatType(), ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(name=f"float32x{lanes}")


register_model(VectorType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(_FLOAT, kind.lanes))
)


class Call:
    """The call that is being compiled, with helpers for emitting its LLVM code."""

    def __init__(self, context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        self.context, self.builder, self.values = context, builder, values
        self.types, self.result = signature.args, signature.return_type

    def vector(self, index: int, lanes: int | None = None) -> ir.Value:
        """Return an argument as a vector, broadcast if it is a scalar."""
        if isinstance(self.types[index], VectorType):
            return self.values[index]
        lanes = lanes or self.result.lanes
        empty = ir.Constant(ir.VectorType(_FLOAT, lanes), ir.Undefined)
        first = self.builder.insert_element(empty, self.cast(index, types.float32), _INT(0))
        return self.builder.shuffle_vector(first, empty, ir.VectorType(_INT, lanes)(None))

    def cast(self, index: int, kind: Any) -> ir.Value:
        return self.context.cast(self.builder, self.values[index], self.types[index], kind)

    def address(self, target: ir.Type) -> ir.Value:
        """Return a pointer to `array[i, ...]`, from the first arguments. Rows are contiguous."""
        kind = self.types[0]
        array = self.context.make_array(kind)(self.context, self.builder, self.values[0])
        *outer, last = [self.cast(1 + axis, types.intp) for axis in range(kind.ndim)]
        row = cgutils.get_item_pointer(
            self.context, self.builder, kind, array, [*outer, last.type(0)]
        )
        item = self.builder.gep(row, [last])
        return self.builder.bitcast(item, target.as_pointer())

    def external(self, name: str, result: ir.Type, *arguments: ir.Value) -> ir.Value:
        """Call an LLVM intrinsic or a function of the C library."""
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, kind, name)
        return self.builder.call(function, arguments)


Emitter: TypeAlias = Callable[[Call], Any]


def instruction(result: Any) -> Callable[[Emitter], Callable[..., Any]]:
    """Define a Numba intrinsic, given a function that emits its LLVM code.

    `result` is the Numba type returned. None stands for the type of the vector among the arguments.
    """

    def define(emit: Emitter) -> Callable[..., Any]:
        def typer(_: Any, *kinds: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
                values = cgutils.unpack_tuple(builder, packed[0])
                value = emit(Call(context, builder, signature.return_type(*kinds), values))
                return context.get_dummy_value() if value is None else value

            returned: Any = _vector_among(*kinds) if result is None else result
            return returned(types.StarArgTuple.from_types(kinds)), generate

        typer.__name__, typer.__doc__ = emit.__name__, emit.__doc__
        return cast(Callable[..., Any], intrinsic(typer))

    return define


def _vector_among(*kinds: Any) -> VectorType | None:
    return next((kind for kind in kinds if isinstance(kind, VectorType)), None)


def _define_operator(name: str, *spellings: Callable[[Any, Any], Any]) -> None:
    def emit(*parts: Any) -> ir.Value:
        call = Call(*parts)
        return getattr(call.builder, name)(call.vector(0), call.vector(1), flags=["contract"])

    for spelling in spellings:
        type_callable(spelling)(lambda _: lambda a, b: _vector_among(a, b))
        for kinds in (
            (VectorType, VectorType),
            (VectorType, types.Number),
            (types.Number, VectorType),
        ):
            lower_builtin(spelling, *kinds)(emit)


_define_operator("fadd", operator.add, operator.iadd)
_define_operator("fsub", operator.sub, operator.isub)
_define_operator("fmul", operator.mul, operator.imul)
_define_operator("fdiv", operator.truediv, operator.itruediv)


def _load(call: Call) -> ir.Value:
    """`load(matrix, i, j)`: the vector `matrix[i, j : j + lanes]`. Nothing checks the bounds."""
    kind = ir.VectorType(_FLOAT, call.result.lanes)
    return call.builder.load(call.address(kind), align=4, typ=kind)


def _full(call: Call) -> ir.Value:
    """`full(x)`: a vector with x in every lane."""
    return call.vector(0)


load, load_block, load_line = (instruction(VectorType(n))(_load) for n in (WIDTH, BLOCK, LINE))
full, full_block, full_line = (instruction(VectorType(n))(_full) for n in (WIDTH, BLOCK, LINE))
load_half, load_half_line, load_register = (
    instruction(VectorType(n))(_load) for n in (BLOCK // 2, HALF_LINE, REGISTER)
)
full_half = instruction(VectorType(BLOCK // 2))(_full)
load_like = instruction(None)(_load)
"""`load_like(matrix, i, j, x)` has as many lanes as x."""


@instruction(types.Array(types.float32, 2, "A"))
def view(call: Call) -> ir.Value:
    """`view(memory, fields)`: a matrix in a flat array, given its offset, shape and two strides."""
    context, builder = call.context, call.builder
    memory, fields = (
        context.make_array(kind)(context, builder, value).data
        for kind, value in zip(call.types, call.values, strict=True)
    )
    offset, *numbers = (builder.load(builder.gep(fields, [_LONG(i)])) for i in range(5))
    slot = cgutils.alloca_once(builder, context.get_value_type(call.result), zfill=True)
    matrix = context.make_array(call.result)(context, builder, ref=slot)
    strides = [builder.mul(stride, _LONG(4)) for stride in numbers[2:]]
    populate_array(matrix, builder.gep(memory, [offset]), numbers[:2], strides, 4, meminfo=None)
    return builder.load(slot)


@instruction(types.float32)
def load_one(call: Call) -> ir.Value:
    """Load one float. It is faster than `matrix[i, j]`, as it assumes contiguous rows."""
    return call.builder.load(call.address(_FLOAT), typ=_FLOAT)


@instruction(types.none)
def store(call: Call) -> None:
    """`store(matrix, i, j, x)` writes a vector or one float."""
    call.builder.store(call.values[-1], call.address(call.values[-1].type), align=4)


@instruction(types.none)
def prefetch(call: Call) -> None:
    """`prefetch(matrix, i, j)` starts to bring that entry's cache line into the L2 cache."""
    address, to_read, into_l2, is_data = call.address(_FLOAT), _INT(0), _INT(2), _INT(1)
    call.external("llvm.prefetch.p0", ir.VoidType(), address, to_read, into_l2, is_data)


@instruction(types.none)
def transpose_square(call: Call) -> None:
    """`transpose_square(out, x, i, j, keep)` writes or adds 8 x 8 of x[i:, j:].T to out[j:, i:]."""
    builder, row_type = call.builder, ir.VectorType(_FLOAT, HALF_LINE)
    i, j = call.cast(2, types.intp), call.cast(3, types.intp)

    def rows(argument: int, first: ir.Value, column: ir.Value) -> Iterator[ir.Value]:
        kind = call.types[argument]
        array = call.context.make_array(kind)(call.context, builder, call.values[argument])
        for offset in range(HALF_LINE):
            index = [builder.add(first, _LONG(offset)), _LONG(0)]
            row = cgutils.get_item_pointer(call.context, builder, kind, array, index)
            yield builder.bitcast(builder.gep(row, [column]), row_type.as_pointer())

    def swap(x: list[ir.Value], size: int) -> list[ir.Value]:
        """Swap the two off-diagonal blocks of this size, in every square of twice the size."""
        upper = [lane + HALF_LINE - size if lane & size else lane for lane in range(HALF_LINE)]
        masks = [ir.VectorType(_INT, HALF_LINE)([n + by for n in upper]) for by in (0, size)]
        return [
            builder.shuffle_vector(x[n & ~size], x[n | size], masks[bool(n & size)])
            for n in range(HALF_LINE)
        ]

    square = [builder.load(row, align=4, typ=row_type) for row in rows(1, i, j)]
    for row, new in zip(rows(0, j, i), reduce(swap, (4, 2, 1), square), strict=True):
        total = builder.fadd(builder.load(row, align=4, typ=row_type), new)
        builder.store(builder.select(call.cast(4, types.boolean), total, new), row, align=4)


@instruction(None)
def maximum(call: Call) -> ir.Value:
    """`maximum(x, y)`, lane by lane. It keeps a NaN in x, so that divergence shows."""
    x, y = call.vector(0), call.vector(1)
    return call.builder.select(call.builder.fcmp_ordered("<", x, y), y, x)


@instruction(None)
def where_positive(call: Call) -> ir.Value:
    """`where_positive(x, y)`: y in the lanes where x > 0, and 0 in the others."""
    x, y = call.values
    return call.builder.select(call.builder.fcmp_ordered(">", x, x.type(None)), y, y.type(None))


@instruction(None)
def absolute(call: Call) -> ir.Value:
    (x,) = call.values
    return call.external(f"llvm.fabs.v{x.type.count}f32", x.type, x)


@instruction(types.uint64)
def nonzero_mask(call: Call) -> ir.Value:
    """`nonzero_mask(block)`: bit i says that lane i is not zero. NaN is not zero."""
    (x,) = call.values
    return call.builder.bitcast(
        call.builder.fcmp_unordered("!=", x, x.type(None)), ir.IntType(BLOCK)
    )


@instruction(None)
def sqrt(call: Call) -> ir.Value:
    (x,) = call.values
    return call.external(f"llvm.sqrt.v{x.type.count}f32", x.type, x)


@instruction(None)
def as_exponent(call: Call) -> ir.Value:
    """Shift each lane's low bits into its exponent field: 127 + k there makes the float 2^k."""
    (x,) = call.values
    integers = ir.VectorType(_INT, x.type.count)
    shifted = call.builder.shl(call.builder.bitcast(x, integers), integers([23] * x.type.count))
    return call.builder.bitcast(shifted, x.type)


@instruction(types.float32)
def lane_sum(call: Call) -> ir.Value:
    return _reduce(call.builder, call.values[0], call.builder.fadd)


@instruction(types.float32)
def dot(call: Call) -> ir.Value:
    """`dot(*xs, *ys)`: the dot product of two rows that are each given as several vectors."""
    builder, contract = call.builder, ["contract"]
    parts = [
        _lanes(builder, x, start, REGISTER)
        for x in call.values
        for start in range(0, x.type.count, REGISTER)
    ]
    xs, ys = parts[: len(parts) // 2], parts[len(parts) // 2 :]
    products = [builder.fmul(x, y, flags=contract) for x, y in zip(xs, ys, strict=True)]
    add = partial(builder.fadd, flags=contract)
    chains = [reduce(add, products[i::3]) for i in range(3)]  # to hide a multiply-add's latency
    return _reduce(builder, reduce(builder.fadd, chains), builder.fadd)


@instruction(types.float32)
def lane_max(call: Call) -> ir.Value:
    builder, (values,) = call.builder, call.values
    return _reduce(
        builder, values, lambda x, y: builder.select(builder.fcmp_ordered("<", x, y), y, x)
    )


def _reduce(builder: ir.IRBuilder, x: ir.Value, combine: Callable[..., ir.Value]) -> ir.Value:
    """Combine a vector's two halves until one lane is left."""
    while half := x.type.count // 2:
        x = combine(_lanes(builder, x, 0, half), _lanes(builder, x, half, half))
    return builder.extract_element(x, _INT(0))


def _lanes(builder: ir.IRBuilder, x: ir.Value, start: int, count: int) -> ir.Value:
    return builder.shuffle_vector(x, x, ir.VectorType(_INT, count)([*range(start, start + count)]))


@instruction(types.uint64)
def lowest_bit(call: Call) -> ir.Value:
    """`lowest_bit(mask)`: the index of the lowest set bit. The mask must not be zero."""
    return call.builder.cttz(call.values[0], ir.IntType(1)(1))


@instruction(types.int64)
def count_bits(call: Call) -> ir.Value:
    return call.builder.ctpop(call.values[0])
