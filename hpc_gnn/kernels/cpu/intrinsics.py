"""What numba lacks: sums held in vector registers, an atomic counter, and strided BLAS calls.

`Lanes` is an LLVM vector of float32, which LLVM maps to the registers that the processor has. Matrix rows must be
contiguous. Nothing here checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

WIDE, NARROW = 64, 8  # a WIDE tile is always full; a NARROW one is masked at the end of the row

_FLOAT, _INT, _LONG = ir.FloatType(), ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.count = count
        super().__init__(f"Lanes({count})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        super().__init__(manager, lanes, ir.VectorType(_FLOAT, lanes.count))


def _call(builder: Any, name: str, result: Any, arguments: list[Any]) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _splat(builder: Any, value: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, count)(ir.Undefined), value, _INT(0))
    return builder.shuffle_vector(single, single, ir.VectorType(_INT, count)(None))


def _locate(context: Any, builder: Any, signature: Any, arguments: Any, count: int) -> tuple[Any, Any]:
    """For arguments (matrix, row, column, ...): the address of that entry, and which lanes lie inside the row."""
    matrix = context.make_array(signature.args[0])(context, builder, arguments[0])
    row, column = (context.cast(builder, arguments[i], signature.args[i], types.int64) for i in (1, 2))
    offset = builder.add(builder.mul(row, builder.extract_value(matrix.strides, 0)), builder.mul(column, _LONG(4)))
    address = builder.gep(builder.bitcast(matrix.data, cgutils.voidptr_t), [offset])
    left = builder.trunc(builder.sub(builder.extract_value(matrix.shape, 1), column), _INT)
    inside = builder.icmp_signed("<", ir.VectorType(_INT, count)(list(range(count))), _splat(builder, left, count))
    return address, inside


@intrinsic(prefer_literal=True)
def zeros(_: Any, count: Any) -> Any:
    return Lanes(count.literal_value)(count), lambda *_: ir.VectorType(_FLOAT, count.literal_value)(None)


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any, like: Any) -> Any:
    """As many entries as `like` has lanes, from matrix[row, column] on."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = arguments[3].type
        address, inside = _locate(context, builder, signature, arguments, like.count)
        address = builder.bitcast(address, vector.as_pointer())
        if like.count == WIDE:
            return builder.load(address, align=4)
        return _call(builder, f"llvm.masked.load.v{like.count}f32.p0", vector, [address, _INT(4), inside, vector(None)])

    return like(matrix, row, column, like), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        value = arguments[3]
        address, inside = _locate(context, builder, signature, arguments, lanes.count)
        address = builder.bitcast(address, value.type.as_pointer())
        if lanes.count == WIDE:
            builder.store(value, address, align=4)
        else:
            _call(builder, f"llvm.masked.store.v{lanes.count}f32.p0", ir.VoidType(), [value, address, _INT(4), inside])

    return types.void(matrix, row, column, lanes), generate


@intrinsic
def prefetch(_: Any, matrix: Any, row: Any, column: Any, like: Any) -> Any:
    """Start bringing into the cache what the same call of `load` would read."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, _ = _locate(context, builder, signature, arguments, like.count)
        for line in range(0, 4 * like.count, 64):
            hints = [_INT(0), _INT(3), _INT(1)]  # for reading, into all levels, as data
            _call(builder, "llvm.prefetch.p0", ir.VoidType(), [builder.gep(address, [_LONG(line)]), *hints])

    return types.void(matrix, row, column, like), generate


@intrinsic
def add_scaled(_: Any, total: Any, factor: Any, lanes: Any) -> Any:
    """total + factor * lanes"""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        factors = _splat(builder, context.cast(builder, arguments[1], factor, types.float32), lanes.count)
        return _call(builder, f"llvm.fmuladd.v{lanes.count}f32", factors.type, [factors, arguments[2], arguments[0]])

    return lanes(total, factor, lanes), generate


@intrinsic
def take_ticket(_: Any, counter: Any) -> Any:
    """Atomically add one to counter[0], and return what it was. Threads draw their next task this way."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(counter)(context, builder, arguments[0])
        return builder.atomic_rmw("add", array.data, _LONG(1), "monotonic")

    return types.int64(counter), generate


@intrinsic
def gemm(_: Any, sgemm: Any, a: Any, turn_a: Any, b: Any, turn_b: Any, c: Any, keep: Any) -> Any:
    """c = a @ b + keep * c, with `a` or `b` transposed if turned, by the Fortran `sgemm` at that address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        def reference(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, value)

        def scalar(index: int, kind: Any) -> Any:
            return context.cast(builder, arguments[index], signature.args[index], kind)

        def letter(index: int) -> Any:
            return reference(builder.select(scalar(index, types.boolean), ir.IntType(8)(84), ir.IntType(8)(78)))  # T, N

        def unpack(index: int) -> tuple[Any, Any, list[Any]]:
            matrix = context.make_array(signature.args[index])(context, builder, arguments[index])
            shape = [builder.trunc(size, _INT) for size in cgutils.unpack_tuple(builder, matrix.shape)]
            stride = builder.trunc(builder.sdiv(builder.extract_value(matrix.strides, 0), _LONG(4)), _INT)
            stride = builder.select(builder.icmp_signed("<", stride, shape[1]), shape[1], stride)  # of a single row
            return matrix.data, reference(stride), shape

        (*left, shape), (*right, _), (*result, (rows, columns)) = unpack(1), unpack(3), unpack(5)
        depth = builder.select(scalar(2, types.boolean), *shape)
        # BLAS is column-major, so it is asked for the transpose of the product.
        call = [letter(4), letter(2), reference(columns), reference(rows), reference(depth), reference(_FLOAT(1))]
        call += [*right, *left, reference(scalar(6, types.float32)), *result]
        function = ir.FunctionType(ir.VoidType(), [value.type for value in call])
        builder.call(builder.inttoptr(arguments[0], function.as_pointer()), call)

    return types.void(sgemm, a, turn_a, b, turn_b, c, keep), generate
