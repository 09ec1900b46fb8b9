"""Turn a kernel into self-contained object code with Numba. Imported only when the cache has no copy."""

import importlib
import operator
from collections.abc import Callable, Iterator
from typing import Any

import llvmlite.binding as llvm
import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from kmr.kernels.toolchain.cache import checks_bounds, entry_symbol, target_machine

_C_LIBRARY = {"memcpy", "memmove", "memset"}


def inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a kernel or a function that kernels call. No fastmath: it would drop NaN checks and reorder sums."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "no_rewrites": True}
    return numba.njit(function, error_model="numpy", forceinline=True, **options)


class SpanType(types.Type):
    """How kernels see an array: a pointer and a length. It compiles much faster than Numba's own array type."""

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Span({dtype})")


@register_model(SpanType)
class _SpanModel(models.StructModel):
    def __init__(self, manager: Any, span: SpanType) -> None:
        super().__init__(manager, span, [("data", types.CPointer(span.dtype)), ("size", types.int64)])


def address_of(builder: Any, span: Any, index: Any, count: int | None = 1) -> Any:
    """Of `span[index]`, from where `count` values will be used. In a checked build, a stray access traps."""
    if count is not None and checks_bounds():
        end, size = builder.add(index, index.type(count)), builder.extract_value(span, 1)
        is_stray = builder.icmp_signed("<", index, index.type(0))
        with builder.if_then(builder.or_(is_stray, builder.icmp_signed(">", end, size)) if count else is_stray):
            builder.call(builder.module.declare_intrinsic("llvm.trap", fnty=ir.FunctionType(ir.VoidType(), [])), [])
    return builder.gep(builder.extract_value(span, 0), [index])


@type_callable(len)
def _type_len(context: Any) -> Any:
    return lambda span: types.int64 if isinstance(span, SpanType) else None


@lower_builtin(len, SpanType)
def _len(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


@type_callable(operator.getitem)
def _type_getitem(context: Any) -> Any:
    return lambda span, index: span.dtype(span, types.int64) if isinstance(span, SpanType) else None


@lower_builtin(operator.getitem, SpanType, types.int64)
def _getitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(address_of(builder, *values))


@type_callable(operator.setitem)
def _type_setitem(context: Any) -> Any:
    return lambda span, index, value: types.none(span, types.int64, span.dtype) if isinstance(span, SpanType) else None


@lower_builtin(operator.setitem, SpanType, types.int64, types.Any)
def _setitem(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], address_of(builder, *values[:2]))
    return context.get_dummy_value()


def _numba_type(kind: Any) -> Any:
    if kind is None:
        return types.int64
    if isinstance(kind, tuple):
        return types.BaseTuple.from_types([_numba_type(member) for member in kind[1]], kind[0])
    return SpanType(numba.from_dtype(np.dtype(kind)))


def _rebuild(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """The inverse of `cache._flatten`, as machine code."""
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_rebuild(context, builder, member, words) for member in kind])
    if isinstance(kind, SpanType):
        layout = context.get_value_type(kind)
        data = builder.load(builder.inttoptr(next(words), layout.elements[0].as_pointer()))
        span = builder.insert_value(ir.Constant(layout, None), data, 0)
        return builder.insert_value(span, next(words), 1)
    return next(words)


def compile_kernel(module_name: str, name: str, signature: tuple, cpu: tuple[str, str]) -> bytes:
    kernel = getattr(importlib.import_module(f"kmr.kernels.{module_name}"), name)
    arguments = _numba_type((tuple, signature))

    @intrinsic
    def unpack(typing: Any, pointer: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            words = (builder.load(builder.gep(values[0], [ir.IntType(64)(index)])) for index in range(1 << 16))
            return _rebuild(context, builder, arguments, words)

        return arguments(pointer), generate

    @numba.cfunc(types.int64(types.CPointer(types.int64)), error_model="numpy")
    def entry(words: Any) -> int:
        return kernel(*unpack(words))

    module = llvm.parse_assembly(entry.inspect_llvm())
    module.get_function(entry.native_name).name = symbol = entry_symbol(module_name, name, signature)
    for function in module.functions:
        if not function.is_declaration and function.name != symbol:
            function.linkage = "internal"
    machine = target_machine(cpu)
    # Optimised here, once, so that Numba need not optimise each function on the way: see `building`.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_unrolling, tuning.loop_vectorization, tuning.slp_vectorization = False, True, False
    builder = llvm.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    needed = {f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")} - _C_LIBRARY
    if needed:
        raise RuntimeError(f"kernel {name} would need Numba at run time: {sorted(needed)}")
    return machine.emit_object(module)
