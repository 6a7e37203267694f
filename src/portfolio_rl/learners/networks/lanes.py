"""Vector registers for numba: `LANES` float32 numbers that one instruction works on.

numba's own vectoriser cannot keep the sums of a 16 × 16 layer in registers. These few operations
are portable LLVM, so they compile for any CPU. They take raw pointers and check no bounds.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core.cgutils import get_or_insert_function
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

LANES = 32 if "+avx512f" in get_host_cpu_features() else 16

# These exist only inside compiled code, so type checkers know nothing of them but their names.
Pointer: TypeAlias = Any  # to the next numbers in memory; it can be indexed
Lanes: TypeAlias = Any  # LANES float32 numbers

_FLOAT, _DOUBLE, _INT, _BYTE = ir.FloatType(), ir.DoubleType(), ir.IntType(32), ir.IntType(8)
_VECTOR, _EIGHT = ir.VectorType(_FLOAT, LANES), ir.VectorType(_DOUBLE, 8)
_ZEROS = _VECTOR(None)


class _Lanes(types.Type):
    pass


_lanes = _Lanes("lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _call(
    builder: ir.IRBuilder, name: str, returns: ir.Type, *values: ir.Value, **options: Any
) -> ir.Value:
    kind = ir.FunctionType(returns, [value.type for value in values])
    return builder.call(get_or_insert_function(builder.module, kind, name), values, **options)


def _operation(returns: types.Type, arity: int, build: Callable[..., Any]) -> Any:
    """A function that compiled code can call, whose body `build` writes."""

    def typed(*kinds: types.Type) -> tuple:
        return returns(*kinds), lambda context, builder, _, values: build(builder, *values)

    by_arity = {  # numba counts a function's arguments in its signature
        1: lambda _, a: typed(a),
        2: lambda _, a, b: typed(a, b),
        3: lambda _, a, b, c: typed(a, b, c),
    }
    return intrinsic(by_arity[arity])


def _load(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return builder.load(builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)


def _store(builder: ir.IRBuilder, pointer: ir.Value, lanes: ir.Value) -> None:
    builder.store(lanes, builder.bitcast(pointer, _VECTOR.as_pointer()), align=4)


def _repeat(builder: ir.IRBuilder, number: ir.Value, vector: ir.VectorType = _VECTOR) -> ir.Value:
    first = builder.insert_element(vector(None), number, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, vector.count)(None))


def _fma(builder: ir.IRBuilder, a: ir.Value, b: ir.Value, c: ir.Value) -> ir.Value:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", _VECTOR, a, b, c)


def _relu(builder: ir.IRBuilder, lanes: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", lanes, _ZEROS), _ZEROS, lanes)


def _gate(builder: ir.IRBuilder, switch: ir.Value, lanes: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<=", switch, _ZEROS), _ZEROS, lanes)


def _total(builder: ir.IRBuilder, lanes: ir.Value) -> ir.Value:
    name = f"llvm.vector.reduce.fadd.v{LANES}f32"
    return _call(builder, name, _FLOAT, _FLOAT(-0.0), lanes, fastmath=("reassoc",))


def _prefetch(builder: ir.IRBuilder, pointer: ir.Value) -> None:
    byte = builder.bitcast(pointer, _BYTE.as_pointer())
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), byte, _INT(0), _INT(3), _INT(1))


def _eight(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    return builder.load(builder.bitcast(pointer, _EIGHT.as_pointer()), align=8)


def _sum_of_eight(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    name, numbers = "llvm.vector.reduce.fadd.v8f64", _eight(builder, pointer)
    return _call(builder, name, _DOUBLE, _DOUBLE(-0.0), numbers, fastmath=("reassoc",))


def _max_of_eight(builder: ir.IRBuilder, pointer: ir.Value) -> ir.Value:
    name, numbers = "llvm.vector.reduce.fmax.v8f64", _eight(builder, pointer)
    return _call(builder, name, _DOUBLE, numbers, fastmath=("nnan",))


def _pick_of_eight(builder: ir.IRBuilder, pointer: ir.Value, mark: ir.Value) -> ir.Value:
    def shifted(numbers: ir.Value, by: int) -> ir.Value:
        order = [i - by if i >= by else 8 + i for i in range(8)]
        return builder.shuffle_vector(numbers, _EIGHT(None), ir.VectorType(_INT, 8)(order))

    # The sum of the numbers before each one, in three doublings.
    before = shifted(_eight(builder, pointer), 1)
    for by in (1, 2, 4):
        before = builder.fadd(before, shifted(before, by))
    level = builder.load(mark)
    passed = builder.fcmp_unordered("<=", before, _repeat(builder, level, _EIGHT))
    count = builder.ctpop(builder.or_(builder.bitcast(passed, _BYTE), _BYTE(1)))
    index = builder.zext(builder.sub(count, _BYTE(1)), ir.IntType(64))
    builder.store(builder.fsub(level, builder.extract_element(before, index)), mark)
    return index


load = _operation(_lanes, 1, _load)  # (pointer)
store = _operation(types.void, 2, _store)  # (pointer, lanes)
repeat = _operation(_lanes, 1, _repeat)  # (float32): in every lane
fma = _operation(_lanes, 3, _fma)  # (a, b, c): a·b + c
relu = _operation(_lanes, 1, _relu)  # NaN stays NaN
gate = _operation(_lanes, 2, _gate)  # (switch, lanes): zero where switch ≤ 0
total = _operation(types.float32, 1, _total)  # the sum of the lanes
prefetch = _operation(types.void, 1, _prefetch)  # (pointer): start bringing it into the cache

# For the sum tree, on a pointer to eight float64. The pick lays them end to end, returns the one
# in which a mark falls, and leaves in the mark how far into that one it fell.
sum_of_eight = _operation(types.float64, 1, _sum_of_eight)
max_of_eight = _operation(types.float64, 1, _max_of_eight)
pick_of_eight = _operation(types.int64, 2, _pick_of_eight)  # (pointer, pointer to the mark)


def _at(_: Any, base: Any, offset: Any) -> Any:
    """A pointer `offset` elements into a contiguous array, or past another pointer."""

    def build(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
        start = values[0]
        if isinstance(base, types.Array):
            start = context.make_array(base)(context, builder, start).data
        return builder.gep(start, [values[1]])

    if isinstance(base, types.Array) and base.layout != "C":
        return None
    return types.CPointer(base.dtype)(base, types.intp), build


at: Any = intrinsic(_at)
