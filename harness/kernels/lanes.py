"""A numba type for a SIMD register of four float64 values, each of which is called a lane.

A model's recursion is serial in time, but the solver wants it at several parameter vectors at
once, one in each lane. LLVM's loop vectoriser would keep the states in memory and fall back to
scalar code on loops this short. With this type they stay in registers. It compiles to AVX on
x86 and to NEON on Arm. `+ - * / **` work lane by lane, and a float operand fills all lanes.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 4
Lanes = Any  # This is only for annotations, because the values exist only in compiled code.

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _widen(builder: Any, value: Any) -> Any:
    if value.type == _VECTOR:
        return value
    first = builder.insert_element(ir.Constant(_VECTOR, ir.Undefined), value, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(_INDEX, WIDTH), None))


def _llvm(name: str) -> Callable[..., Any]:
    def call(builder: Any, *operands: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(operands))
        function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f64")
        return builder.call(function, operands)

    return call


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: emit(
        builder, *(_widen(builder, value) for value in values)
    )


def _define(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    operands = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]
    type_callable(function)(lambda context: lambda a, b: _LANES if (a, b) in operands else None)
    for pair in operands:
        lower_builtin(function, *pair)(_lowering(emit))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(operator.pow, _llvm("pow"))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    pointer = cgutils.get_item_pointer(context, builder, kind, array, values[1:3])
    return builder.bitcast(pointer, _VECTOR.as_pointer())


def _primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Apply numba's `intrinsic`, with a type that mypy can check."""
    return intrinsic(definition)


@_primitive
def fill(typing: Any, value: Any) -> Any:
    """`value` in every lane."""
    return _LANES(types.float64), _lowering(lambda builder, widened: widened)


@_primitive
def fma(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c, in one instruction where the processor has it."""
    return _LANES(a, b, c), _lowering(_llvm("fmuladd"))


@_primitive
def sqrt(typing: Any, a: Any) -> Any:
    return _LANES(a), _lowering(_llvm("sqrt"))


def _choose(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_primitive
def where_less(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b, and `otherwise` in the rest."""
    return _LANES(a, b, then, otherwise), _lowering(_choose)


@_primitive
def least(typing: Any, a: Any, b: Any) -> Any:
    """The smaller of a and b in each lane."""
    return _LANES(a, b), _lowering(lambda builder, x, y: _choose(builder, x, y, x, y))


@_primitive
def lane(typing: Any, vector: Any, index: Any) -> Any:
    """One lane, as a float."""
    return types.float64(vector, types.intp), (
        lambda context, builder, signature, values: builder.extract_element(*values)
    )


@_primitive
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """matrix[row, column : column + WIDTH], of a C-contiguous float64 matrix."""
    return _LANES(matrix, types.intp, types.intp), (
        lambda context, builder, signature, values: builder.load(
            _address(context, builder, signature, values), align=8, typ=_VECTOR
        )
    )


@_primitive
def store(typing: Any, matrix: Any, row: Any, column: Any, vector: Any) -> Any:
    """matrix[row, column : column + WIDTH] = vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[3], _address(context, builder, signature, values), align=8)
        return context.get_dummy_value()

    return types.void(matrix, types.intp, types.intp, _LANES), emit
