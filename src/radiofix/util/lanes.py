"""Vectors of LANES single-precision numbers, for kernels: `+ - * /`, `min` and `max` act on every lane at once.

LLVM turns each operation into the processor's own SIMD instructions and keeps the values in registers. A plain loop
over so few lanes spends several times longer on its checks than on its sums. No lane may be NaN or infinite.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

from radiofix.util.arrays import Array
from radiofix.util.jit import inner_kernel

LANES = 32
Lanes = Any  # exists only within kernels; a plain number serves wherever one is expected

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FAST = ("fast",)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """A plain number in every lane."""
    if kind == _LANES:
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float32), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _define(function: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    """Let a function of two arguments take lanes for either."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(context, builder, *each) for each in zip(values, signature.args, strict=True)))

    lanewise = intrinsic(lambda _, one, other: (_LANES(one, other), generate))
    overload(function)(lambda one, other: (lambda one, other: lanewise(one, other)) if _LANES in (one, other) else None)


for _functions, _emit in {
    (operator.add, operator.iadd): lambda builder, a, b: builder.fadd(a, b, flags=_FAST),
    (operator.sub, operator.isub): lambda builder, a, b: builder.fsub(a, b, flags=_FAST),
    (operator.mul,): lambda builder, a, b: builder.fmul(a, b, flags=_FAST),
    (operator.truediv,): lambda builder, a, b: builder.fdiv(a, b),
    (min,): lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b),
    (max,): lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b),
}.items():
    for _function in _functions:
        _define(_function, _emit)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(
        builder.gep(data, [at]), ir.VectorType(context.get_data_type(kind.dtype), LANES).as_pointer()
    )


@intrinsic  # type: ignore[untyped-decorator]
def _load(_: Any, array: Any, at: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, array, *values), align=1)
        return loaded if array.dtype == types.float32 else builder.uitofp(loaded, _VECTOR)

    return (_LANES(array, types.intp), generate) if array.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def _store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(_spread(context, builder, values[2], lanes), _address(context, builder, array, *values[:2]), 1)

    return (types.void(array, types.intp, lanes), generate) if array.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def _root(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.sqrt.v{LANES}f32"), values)

    return _LANES(_LANES), generate


@intrinsic  # type: ignore[untyped-decorator]
def _greatest(_: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind, name = ir.FunctionType(ir.FloatType(), [_VECTOR]), f"llvm.vector.reduce.fmax.v{LANES}f32"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, fastmath=_FAST)

    return types.float32(_LANES), generate


@inner_kernel
def load(array: Array, at: int) -> Lanes:
    """`array.flat[at : at + LANES]`, of bytes or of single-precision numbers. The bounds are not checked."""
    return _load(array, at)


@inner_kernel
def store(array: Array, at: int, lanes: Lanes) -> None:
    _store(array, at, lanes)


@inner_kernel
def greatest(lanes: Lanes) -> float:
    value: float = _greatest(lanes)
    return value


@inner_kernel
def log(lanes: Lanes) -> Lanes:
    """ln y = 16 artanh t, where t = (y^⅛ − 1) / (y^⅛ + 1). The series is within 0.0005 up to y = 100."""
    root = _root(_root(_root(lanes)))
    t = (root - 1) / (root + 1)
    return 16 * t * (1 + t * t * (1 / 3 + t * t / 5))
