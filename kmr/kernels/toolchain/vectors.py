"""Explicit vectors for kernels. LLVM lowers them to whatever the CPU has: AVX2, AVX-512 or NEON.

Arithmetic and comparisons work lane by lane, and a scalar on the right is spread over the lanes.
"""

import operator
import os
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from kmr.kernels.records import LANES, MOST_LANES
from kmr.kernels.toolchain.building import FEATURES_VARIABLE
from kmr.kernels.toolchain.compiler import address_of

_I32, _I64 = ir.IntType(32), ir.IntType(64)
WIDE = MOST_LANES if "+avx512f" in os.environ.get(FEATURES_VARIABLE, "") else LANES
"""The lanes of two registers. With fewer, the search for a nearest center would wait on its own results."""


class LanesType(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: LanesType) -> None:
        super().__init__(manager, lanes, ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.count))


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(order)), order))


def _pack(builder: Any, scalars: list[Any]) -> Any:
    vector = ir.Constant(ir.VectorType(scalars[0].type, len(scalars)), ir.Undefined)
    for lane, scalar in enumerate(scalars):
        vector = builder.insert_element(vector, scalar, _I32(lane))
    return vector


def _convert(context: Any, builder: Any, value: Any, source: Any, target: LanesType) -> Any:
    """Convert lanes to another element type, or spread a scalar."""
    if not isinstance(source, LanesType):
        single = _pack(builder, [context.cast(builder, value, source, target.dtype)])
        return _shuffle(builder, single, single, [0] * target.count)
    old, new, layout = source.dtype, target.dtype, context.get_value_type(target)
    if isinstance(old, types.Integer) and isinstance(new, types.Float):
        return (builder.sitofp if old.signed else builder.uitofp)(value, layout)
    if isinstance(old, types.Float) and isinstance(new, types.Integer):
        return builder.fptosi(value, layout)
    if old.bitwidth == new.bitwidth:
        return value
    if isinstance(old, types.Float):
        return (builder.fpext if new.bitwidth > old.bitwidth else builder.fptrunc)(value, layout)
    return (builder.zext if new.bitwidth > old.bitwidth else builder.trunc)(value, layout)


def _call(builder: Any, name: str, *values: Any) -> Any:
    layout = values[0].type
    is_vector = isinstance(layout, ir.VectorType)
    name = f"llvm.{name}." + (f"v{layout.count}{layout.element.intrinsic_name}" if is_vector else layout.intrinsic_name)
    function = cgutils.get_or_insert_function(builder.module, ir.FunctionType(layout, [layout] * len(values)), name)
    return builder.call(function, values)


def _lanewise(function: Any, emit: Callable[..., Any], compares: bool = False) -> Any:
    """Teach Numba `function(lanes, other)`."""

    def typer(left: Any, right: Any) -> Any:
        if not isinstance(left, LanesType):
            return None
        return LanesType(types.boolean, left.count) if compares else left

    type_callable(function)(lambda context: typer)

    @lower_builtin(function, LanesType, types.Any)
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, values[0], _convert(context, builder, values[1], signature.args[1], signature.args[0]))


def _comparison(symbol: str) -> Callable[..., Any]:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        is_integer = isinstance(left.type.element, ir.IntType)
        return (builder.icmp_unsigned if is_integer else builder.fcmp_ordered)(symbol, left, right)

    return emit


_lanewise(operator.add, ir.IRBuilder.fadd)
_lanewise(operator.sub, ir.IRBuilder.fsub)
_lanewise(operator.mul, ir.IRBuilder.fmul)
_lanewise(operator.truediv, ir.IRBuilder.fdiv)
for _function, _symbol in [(operator.lt, "<"), (operator.le, "<="), (operator.gt, ">"), (operator.eq, "==")]:
    _lanewise(_function, _comparison(_symbol), compares=True)


def _operation(result_type: Callable[..., Any]) -> Callable[[Callable[..., Any]], Any]:
    """Make a kernel function of `emit(context, builder, signature, *values)`. Both take the same operands."""

    def decorate(emit: Callable[..., Any]) -> Any:
        def handle() -> None:
            raise TypeError("vector operations exist only inside kernels")

        type_callable(handle)(lambda context: result_type)
        lower_builtin(handle, types.VarArg(types.Any))(
            lambda context, builder, signature, values: emit(context, builder, signature, *values)
        )
        return handle

    return decorate


def _vector_address(builder: Any, span: Any, at: Any, count: int, clipped: bool = False) -> Any:
    address = address_of(builder, span, at, 0 if clipped else count)
    return builder.bitcast(address, ir.VectorType(address.type.pointee, count).as_pointer())


def _load_clipped(context: Any, builder: Any, span: Any, at: Any, count: int) -> Any:
    """Load without touching memory past the end of the span, which may be the end of a mapped file."""
    address = _vector_address(builder, span, at, count, clipped=True)
    left = builder.sub(builder.extract_value(span, 1), at)
    spare = cgutils.alloca_once(builder, address.type.pointee)
    before = builder.block
    with builder.if_then(builder.icmp_signed("<", left, _I64(count)), likely=False):
        builder.store(ir.Constant(address.type.pointee, None), spare)
        left = builder.select(builder.icmp_signed("<", left, _I64(0)), _I64(0), left)
        cgutils.raw_memcpy(builder, spare, address, left, context.get_abi_sizeof(address.type.pointee.element))
        clipped = builder.block
    source = builder.phi(address.type)
    source.add_incoming(address, before)
    source.add_incoming(spare, clipped)
    return builder.load(source, align=1)


def _loader(count: int, clipped: bool = False) -> Any:
    @_operation(lambda span, at: LanesType(span.dtype, count))
    def load(context: Any, builder: Any, signature: Any, span: Any, at: Any) -> Any:
        if clipped:
            return _load_clipped(context, builder, span, at, count)
        return builder.load(_vector_address(builder, span, at, count), align=1)

    return load


load4, load8, load16 = _loader(4), _loader(8), _loader(16)
load16_clipped, load64_clipped = _loader(16, clipped=True), _loader(64, clipped=True)
load_wide, load_wide_clipped = _loader(WIDE), _loader(WIDE, clipped=True)


@_operation(lambda span, at, lanes: types.none)
def store(context: Any, builder: Any, signature: Any, span: Any, at: Any, lanes: Any) -> Any:
    """Store lanes at `span[at:]`, converted to the span's type."""
    count = signature.args[2].count
    lanes = _convert(context, builder, lanes, signature.args[2], LanesType(signature.args[0].dtype, count))
    builder.store(lanes, _vector_address(builder, span, at, count), align=1)
    return context.get_dummy_value()


@_operation(lambda span, at, value: types.none)
def fill16(context: Any, builder: Any, signature: Any, span: Any, at: Any, value: Any) -> Any:
    lanes = _convert(context, builder, value, signature.args[2], LanesType(signature.args[0].dtype, 16))
    builder.store(lanes, _vector_address(builder, span, at, 16), align=1)
    return context.get_dummy_value()


def _converter(dtype: Any, count: int) -> Any:
    @_operation(lambda value: LanesType(dtype, count))
    def convert(context: Any, builder: Any, signature: Any, value: Any) -> Any:
        return _convert(context, builder, value, signature.args[0], signature.return_type)

    return convert


floats16, ints16 = _converter(types.float32, 16), _converter(types.int32, 16)
floats_wide, ints_wide = _converter(types.float32, WIDE), _converter(types.int32, WIDE)
floats4 = _converter(types.float32, 4)
doubles4, doubles8, doubles16 = (_converter(types.float64, count) for count in (4, 8, 16))


@_operation(lambda lanes, factor, addend: lanes)
def multiply_add(context: Any, builder: Any, signature: Any, lanes: Any, factor: Any, addend: Any) -> Any:
    """Fused where the CPU can, so its rounding varies between machines: for screening only."""
    factor = _convert(context, builder, factor, signature.args[1], signature.return_type)
    return _call(builder, "fmuladd", lanes, factor, addend)


@_operation(lambda lanes: lanes)
def square_root(context: Any, builder: Any, signature: Any, lanes: Any) -> Any:
    return _call(builder, "sqrt", lanes)


@_operation(lambda lanes: types.UniTuple(lanes, 2))
def split_exponent(context: Any, builder: Any, signature: Any, lanes: Any) -> Any:
    """Positive float32 lanes as (m, e), where the value is m * 2**e and m lies between the roots of 1/2 and 2."""
    whole = ir.VectorType(_I32, lanes.type.count)
    root_of_half, shift = (ir.Constant(whole, [value] * whole.count) for value in (0x3F3504F3, 23))
    pattern = builder.bitcast(lanes, whole)
    exponent = builder.ashr(builder.sub(pattern, root_of_half), shift)
    mantissa = builder.bitcast(builder.sub(pattern, builder.shl(exponent, shift)), lanes.type)
    return context.make_tuple(builder, signature.return_type, [mantissa, builder.sitofp(exponent, lanes.type)])


@_operation(lambda lanes: lanes)
def magnitude(context: Any, builder: Any, signature: Any, lanes: Any) -> Any:
    return _call(builder, "fabs", lanes)


@_operation(lambda condition, chosen, otherwise: otherwise)
def where(context: Any, builder: Any, signature: Any, condition: Any, chosen: Any, otherwise: Any) -> Any:
    chosen = _convert(context, builder, chosen, signature.args[1], signature.return_type)
    return builder.select(condition, chosen, otherwise)


@_operation(lambda lanes: lanes.dtype)
def sum4(context: Any, builder: Any, signature: Any, lanes: Any) -> Any:
    a, b, c, d = (builder.extract_element(lanes, _I32(lane)) for lane in range(4))
    return builder.fadd(builder.fadd(a, b), builder.fadd(c, d))


@_operation(lambda condition: types.int64)
def bits(context: Any, builder: Any, signature: Any, condition: Any) -> Any:
    """A comparison's result as an integer, lane 0 in the lowest bit."""
    return builder.zext(builder.bitcast(condition, ir.IntType(condition.type.count)), _I64)


@_operation(lambda mask: types.int64)
def lowest_bit(context: Any, builder: Any, signature: Any, mask: Any) -> Any:
    return builder.cttz(mask, cgutils.true_bit)


@_operation(lambda mask: types.int64)
def count_bits(context: Any, builder: Any, signature: Any, mask: Any) -> Any:
    return builder.ctpop(mask)


@_operation(lambda span, at: types.none)
def prefetch(context: Any, builder: Any, signature: Any, span: Any, at: Any) -> Any:
    """Start fetching `span[at]` into the cache. Any address is safe."""
    address = builder.bitcast(address_of(builder, span, at, None), cgutils.voidptr_t)
    layout = ir.FunctionType(ir.VoidType(), [address.type, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, layout, "llvm.prefetch.p0")
    builder.call(function, [address, _I32(0), _I32(2), _I32(1)])
    return context.get_dummy_value()


@_operation(lambda span, at, value: types.int64)
def put_bytes(context: Any, builder: Any, signature: Any, span: Any, at: Any, value: Any) -> Any:
    """Write a scalar's bytes into a byte span, and return the position after them."""
    size = context.get_abi_sizeof(value.type)
    builder.store(value, builder.bitcast(address_of(builder, span, at, size), value.type.as_pointer()), align=1)
    return builder.add(at, _I64(size))


def _transposer(count: int) -> Any:
    @_operation(lambda source, at, stride, target, rows, first, column: types.none)
    def transpose(context: Any, builder: Any, signature: Any, *values: Any) -> Any:
        """`target[rows[first + j] + column + i] = source[at + i * stride + j]`, for i below `count` and j below 8.

        Nothing is clipped.
        """
        source, at, stride, target, rows, first, column = values
        starts = [builder.add(at, builder.mul(stride, _I64(i))) for i in range(count)]
        lines = [builder.load(_vector_address(builder, source, start, 8), align=1) for start in starts]
        if count == 16:  # Two squares go through the same shuffles, side by side.
            lines = [_shuffle(builder, lines[i], lines[i + 8], list(range(16))) for i in range(8)]
        stored, wide = (LanesType(signature.args[place].dtype, count) for place in (0, 3))
        lines = [_convert(context, builder, line, stored, wide) for line in lines]
        for gap, *orders in _TRANSPOSING:
            low, high = (
                [lane // 8 * count + lane % 8 + square for square in range(0, count, 8) for lane in order]
                for order in orders
            )
            for i in (i for i in range(8) if not i & gap):
                pair = lines[i], lines[i + gap]
                lines[i], lines[i + gap] = _shuffle(builder, *pair, low), _shuffle(builder, *pair, high)
        for j, line in zip([0, 2, 1, 3, 4, 6, 5, 7], lines, strict=True):
            row = builder.load(address_of(builder, rows, builder.add(first, _I64(j))))
            builder.store(line, _vector_address(builder, target, builder.add(row, column), count), align=1)
        return context.get_dummy_value()

    return transpose


_TRANSPOSING = [
    (1, [0, 8, 1, 9, 4, 12, 5, 13], [2, 10, 3, 11, 6, 14, 7, 15]),
    (2, [0, 1, 8, 9, 4, 5, 12, 13], [2, 3, 10, 11, 6, 7, 14, 15]),
    (4, [0, 1, 2, 3, 8, 9, 10, 11], [4, 5, 6, 7, 12, 13, 14, 15]),
]
"""Three rounds of shuffles, each between lines so far apart. Each shuffle maps to one AVX instruction."""
transpose8, transpose16 = _transposer(8), _transposer(16)
