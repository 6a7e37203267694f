"""Vector registers for numba: `LANES` float32 numbers that one instruction works on.

numba's own vectoriser cannot keep the sums of a 16 × 16 layer in registers. These few operations
are portable LLVM, so they compile for any CPU. They take raw pointers and check no bounds.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.extending import intrinsic, models, register_model

LANES = 32 if binding.get_host_cpu_features().get("avx512f") else 16

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_VECTOR = ir.VectorType(_FLOAT, LANES)
_ZEROS = _VECTOR(None)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _call(builder: Any, name: str, returns: Any, *values: Any, **options: Any) -> Any:
    kind = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(get_or_insert_function(builder.module, kind, name), values, **options)


def _operation(returns: Any, arity: int, build: Callable[..., Any]) -> Any:
    """A function that compiled code can call, whose body `build` writes."""

    def typed(*kinds: Any) -> Any:
        return returns(*kinds), lambda context, builder, _, values: build(builder, *values)

    forms = lambda _, a: typed(a), lambda _, a, b: typed(a, b), lambda _, a, b, c: typed(a, b, c)
    return intrinsic(forms[arity - 1])


def _load(builder: Any, pointer: Any) -> Any:
    return builder.load(builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)


def _store(builder: Any, pointer: Any, lanes: Any) -> None:
    builder.store(lanes, builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)


def _repeat(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_ZEROS, number, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, LANES)(None))


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", _VECTOR, a, b, c)


def _relu(builder: Any, lanes: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", lanes, _ZEROS), _ZEROS, lanes)


def _gate(builder: Any, switch: Any, lanes: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<=", switch, _ZEROS), _ZEROS, lanes)


def _total(builder: Any, lanes: Any) -> Any:
    name = f"llvm.vector.reduce.fadd.v{LANES}f32"
    return _call(builder, name, _FLOAT, _FLOAT(-0.0), lanes, fastmath=("reassoc",))


def _prefetch(builder: Any, pointer: Any) -> None:
    byte = builder.bitcast(pointer, ir.IntType(8).as_pointer())
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), byte, _INT(0), _INT(3), _INT(1))


load = _operation(_lanes, 1, _load)  # (pointer)
store = _operation(types.void, 2, _store)  # (pointer, lanes)
repeat = _operation(_lanes, 1, _repeat)  # (float32): in every lane
fma = _operation(_lanes, 3, _fma)  # (a, b, c): a·b + c
relu = _operation(_lanes, 1, _relu)  # NaN stays NaN
gate = _operation(_lanes, 2, _gate)  # (switch, lanes): zero where switch ≤ 0
total = _operation(types.float32, 1, _total)  # the sum of the lanes
prefetch = _operation(types.void, 1, _prefetch)  # (pointer): start bringing it into the cache


@intrinsic
def at(_: Any, base: Any, offset: Any) -> Any:
    """A pointer `offset` elements into a contiguous array, or past another pointer."""

    def build(context: Any, builder: Any, _: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(base, types.Array):
            start = context.make_array(base)(context, builder, start).data
        return builder.gep(start, [values[1]])

    if isinstance(base, types.Array) and base.layout != "C":
        return None
    return types.CPointer(base.dtype)(base, types.intp), build
