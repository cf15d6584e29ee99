"""A Numba type for several numbers that move in step, as an LLVM vector.

Kernels written on it read like scalar code, and compile to the widest SIMD that the processor has without relying on
the auto-vectoriser. Scalars broadcast and take the lanes' type, so a constant never promotes float32 to float64.
Nothing here checks bounds.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# One register's worth: any wider, and the matrix products run out of registers.
LANES = 16 if "+avx512f" in (config.CPU_FEATURES or get_host_cpu_features()) else 8
_I32 = ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


FLOATS, INTS = Lanes(types.float32), Lanes(types.int32)


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))


def _shuffle(builder: Any, first: Any, second: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_I32, len(order)), order))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any, lanes: Lanes) -> Any:
    if isinstance(kind, Lanes):
        return value
    empty = ir.Constant(context.get_value_type(lanes), ir.Undefined)
    single = builder.insert_element(empty, context.cast(builder, value, kind, lanes.dtype), _I32(0))
    return _shuffle(builder, single, empty, [0] * LANES)


def _call(builder: Any, name: str, value: Any) -> Any:
    signature = ir.FunctionType(value.type, [value.type])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f32"), [value])


def _binary(functions: list[Callable[..., Any]], on_floats: Any, on_ints: Any) -> None:
    def result_type(left: Any, right: Any) -> Lanes | None:
        kinds = {kind for kind in (left, right) if isinstance(kind, Lanes)}
        return kinds.pop() if len(kinds) == 1 else None

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes = signature.return_type
        operands = [_broadcast(context, builder, *pair, lanes) for pair in zip(arguments, signature.args, strict=True)]
        return (on_floats if lanes == FLOATS else on_ints)(builder, *operands)

    for function in functions:
        type_callable(function)(lambda _: result_type)
        for operand_types in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(function, *operand_types)(lower)


def _fusable(name: str) -> Callable[..., Any]:
    return lambda builder, left, right: getattr(builder, name)(left, right, flags=("contract",))


def minimum(left: Any, right: Any) -> Any:
    """The right operand where the left is NaN. Integers compare as unsigned."""
    raise NotImplementedError("only in compiled code")


def maximum(left: Any, right: Any) -> Any:
    """The right operand where the left is NaN. Floats only."""
    raise NotImplementedError("only in compiled code")


_binary([operator.add, operator.iadd], _fusable("fadd"), ir.IRBuilder.add)
_binary([operator.sub], _fusable("fsub"), ir.IRBuilder.sub)
_binary([operator.mul], _fusable("fmul"), ir.IRBuilder.mul)
_binary([operator.truediv], _fusable("fdiv"), None)
_binary([operator.xor], None, ir.IRBuilder.xor)
_binary([operator.and_], None, ir.IRBuilder.and_)
_binary([maximum], lambda b, x, y: b.select(b.fcmp_ordered(">", x, y), x, y), None)
_binary(
    [minimum],
    lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y),
    lambda b, x, y: b.select(b.icmp_unsigned("<", x, y), x, y),
)


@intrinsic
def zeros(_: Any) -> Any:
    return FLOATS(), lambda context, *_: ir.Constant(context.get_value_type(FLOATS), None)


@intrinsic
def sqrt(_: Any, value: Any) -> Any:
    return FLOATS(FLOATS), lambda _context, builder, _signature, arguments: _call(builder, "sqrt", arguments[0])


@intrinsic
def split(_: Any, value: Any) -> Any:
    """The integer and fractional parts of values in [0, 2^31)."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        whole = builder.fptosi(arguments[0], context.get_value_type(INTS))
        fraction = builder.fsub(arguments[0], builder.sitofp(whole, arguments[0].type))
        return context.make_tuple(builder, signature.return_type, [whole, fraction])

    return types.Tuple([INTS, FLOATS])(FLOATS), lower


def _address(context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any) -> Any:
    """Of `array[index]`, the first two arguments."""
    array_type, index_type = signature.args[:2]
    index = cgutils.unpack_tuple(builder, arguments[1])
    index = [context.cast(builder, *pair, types.intp) for pair in zip(index, index_type, strict=True)]
    array = context.make_array(array_type)(context, builder, arguments[0])
    return builder.bitcast(cgutils.get_item_pointer(context, builder, array_type, array, index), pointee.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The elements that start at `array[index]`."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        return builder.load(_address(context, builder, signature, arguments, vector), align=4, typ=vector)

    return Lanes(array.dtype)(array, index), lower


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments, arguments[2].type), align=4)

    return types.none(array, index, Lanes(array.dtype)), lower


_PAIR = ir.VectorType(ir.FloatType(), 2)


@intrinsic
def load_pairs(_: Any, array: Any, index: Any) -> Any:
    """`load` for interleaved pairs: the first of each, and the second."""

    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.VectorType(ir.FloatType(), 2 * LANES)
        both = builder.load(_address(context, builder, signature, arguments, wide), align=4, typ=wide)
        halves = [_shuffle(builder, both, both, list(range(first, 2 * LANES, 2))) for first in (0, 1)]
        return context.make_tuple(builder, signature.return_type, halves)

    return types.UniTuple(FLOATS, 2)(array, index), lower


@intrinsic
def store_pairs(_: Any, array: Any, index: Any, first: Any, second: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        both = _shuffle(builder, *arguments[2:], [i // 2 + i % 2 * LANES for i in range(2 * LANES)])  # type: ignore[call-arg]
        builder.store(both, _address(context, builder, signature, arguments, both.type), align=4)

    return types.none(array, index, FLOATS, FLOATS), lower


def _pair_update(combine: Callable[..., Any]) -> Any:
    @intrinsic
    def update(_: Any, target: Any, target_index: Any, source: Any, source_index: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            into = _address(context, builder, signature, arguments, _PAIR)
            origin = _address(context, builder, types.none(*signature.args[2:]), arguments[2:], _PAIR)
            old, new = (builder.load(address, align=4, typ=_PAIR) for address in (into, origin))
            builder.store(combine(builder, old, new), into, align=4)

        return types.none(target, target_index, source, source_index), lower

    return update


# Two adjacent floats in one instruction: (target, index, source, index).
copy_pair = _pair_update(lambda _builder, _old, new: new)
add_pair = _pair_update(ir.IRBuilder.fadd)
