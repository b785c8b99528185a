"""Vectors of LANES numbers, for kernels: `+ - *`, `min` and `max` act on every lane at once.

LLVM turns each operation into the processor's own SIMD instructions and keeps the values in registers. A plain loop
over so few lanes spends several times longer on its checks than on its sums.

`Lanes` are single-precision numbers, never NaN or infinite. `Words` are unsigned 16-bit integers that wrap around, and
take a third of the time. A plain number serves wherever either is expected. No array's bounds are checked.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from radiofix.util.jit import inner_kernel

LANES = 32
# Both exist only within kernels.
Lanes = Any
Words = Any

_FAST = ("fast",)
_SHORT, _INT, _BIT = ir.IntType(16), ir.IntType(32), ir.IntType(1)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, element: Any, llvm_element: Any, suffix: str) -> None:
        super().__init__(f"{element} x {LANES}")
        self.element, self.llvm, self.suffix = element, ir.VectorType(llvm_element, LANES), f"v{LANES}{suffix}"


_LANES, _WORDS = _VectorType(types.float32, ir.FloatType(), "f32"), _VectorType(types.uint16, _SHORT, "i16")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


def _as_vector(context: Any, builder: Any, value: Any, given: Any, kind: _VectorType) -> Any:
    if given == kind:
        return value
    if given == _WORDS:
        return builder.uitofp(value, kind.llvm)
    first = builder.insert_element(kind.llvm(None), context.cast(builder, value, given, kind.element), _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))


def _generator(kind: _VectorType, emit: Callable[..., Any]) -> Callable[..., Any]:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *pair, kind) for pair in pairs))

    return generate


def _operation(kind: _VectorType, emit: Callable[..., Any], result: Any = None, arguments: int = 2) -> Any:
    """A function of one or two vectors of this kind."""
    if arguments == 1:
        return intrinsic(lambda _, one: ((result or kind)(one), _generator(kind, emit)))
    return intrinsic(lambda _, one, other: ((result or kind)(one, other), _generator(kind, emit)))


def _llvm(builder: Any, name: str, result: Any, *values: Any, fastmath: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}"), values, fastmath=fastmath)


def _of_words(name: str) -> Callable[..., Any]:
    return lambda builder, a, b: _llvm(builder, f"{name}.{_WORDS.suffix}", a.type, a, b)


def _define(function: Any, for_lanes: Callable[..., Any], for_words: Callable[..., Any]) -> None:
    """Let a function of two numbers take a vector for either."""
    generators = {_LANES: _generator(_LANES, for_lanes), _WORDS: _generator(_WORDS, for_words)}
    type_callable(function)(
        lambda _: lambda one, other: next((kind for kind in generators if kind in (one, other)), None)
    )
    for kinds in (_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType):
        lower_builtin(function, *kinds)(
            lambda context, builder, called, values: generators[called.return_type](context, builder, called, values)
        )


for _function in (operator.add, operator.iadd):
    _define(_function, lambda builder, a, b: builder.fadd(a, b, flags=_FAST), ir.IRBuilder.add)
for _function in (operator.sub, operator.isub):
    _define(_function, lambda builder, a, b: builder.fsub(a, b, flags=_FAST), ir.IRBuilder.sub)
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FAST), ir.IRBuilder.mul)
_define(min, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b), _of_words("umin"))
_define(max, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b), _of_words("umax"))


def _high_half(builder: Any, one: Any, other: Any) -> Any:
    wide = ir.VectorType(_INT, LANES)
    product = builder.mul(builder.zext(one, wide), builder.zext(other, wide))
    return builder.trunc(builder.lshr(product, wide([16] * LANES)), one.type)


def _reduction(name: str, *start: Any) -> Any:
    def emit(builder: Any, lanes: Any) -> Any:
        return _llvm(builder, f"vector.reduce.{name}.{_LANES.suffix}", ir.FloatType(), *start, lanes, fastmath=_FAST)

    return _operation(_LANES, emit, types.float32, 1)


# Of words: max(a − b, 0); ⌊a b / 65536⌋; and |a| of one that has wrapped below zero.
excess = _operation(_WORDS, _of_words("usub.sat"))
scaled = _operation(_WORDS, _high_half)
magnitude = _operation(_WORDS, lambda builder, a: _llvm(builder, f"abs.{_WORDS.suffix}", a.type, a, _BIT(0)), None, 1)
# Of lanes, to which words are converted. `at_least` gives a bit for each lane, the first lane's lowest.
floats = _operation(_LANES, lambda _, a: a, None, 1)
quotient = _operation(_LANES, ir.IRBuilder.fdiv)
root = _operation(_LANES, lambda builder, a: _llvm(builder, f"sqrt.{_LANES.suffix}", a.type, a), None, 1)
greatest, total = _reduction("fmax"), _reduction("fadd", ir.FloatType()(0))
at_least = _operation(
    _LANES,
    lambda builder, a, b: builder.zext(builder.bitcast(builder.fcmp_ordered(">=", a, b), _INT), ir.IntType(64)),
    types.int64,
)


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(
        builder.gep(data, [at]), ir.VectorType(context.get_data_type(kind.dtype), LANES).as_pointer()
    )


def _kind_in(array: Any) -> _VectorType:
    return _LANES if array.dtype == types.float32 else _WORDS


@intrinsic  # type: ignore[untyped-decorator]
def load(_: Any, array: Any, at: Any) -> Any:
    """`array.flat[at : at + LANES]`. Bytes become words."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, array, *values), align=1)
        return builder.zext(loaded, _WORDS.llvm) if array.dtype == types.uint8 else loaded

    return (_kind_in(array)(array, types.intp), generate) if array.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _as_vector(context, builder, values[2], lanes, _kind_in(array))
        builder.store(vector, _address(context, builder, array, *values[:2]), 1)

    return (types.void(array, types.intp, lanes), generate) if array.layout == "C" else None


@intrinsic  # type: ignore[untyped-decorator]
def first_lane(_: Any, bits: Any) -> Any:
    """The lowest that is set of the bits from `at_least`."""
    return types.int64(types.int64), lambda _, builder, __, values: builder.cttz(values[0], _BIT(0))


@inner_kernel
def log(lanes: Lanes) -> Lanes:
    """ln y = 16 artanh t, where t = (y^⅛ − 1) / (y^⅛ + 1). The series is within 0.0005 up to y = 100."""
    eighth = root(root(root(lanes)))
    t = quotient(eighth - 1, eighth + 1)
    return 16 * t * (1 + t * t * (1 / 3 + t * t * (1 / 5)))


@inner_kernel
def exp(lanes: Lanes) -> Lanes:
    """e^x = (e^(x / 8))⁸. The series is within 0.04% from x = −4 to 0."""
    x = lanes * 0.125
    y = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120)))))
    y = y * y
    y = y * y
    return y * y
