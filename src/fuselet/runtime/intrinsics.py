"""The LLVM that the operations of `vectors.py` compile to. LLVM splits a vector to fit any processor."""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import NativeValue, intrinsic, lower_builtin, models, register_model, type_callable, unbox

from fuselet.runtime.numba_internals import cgutils, target_features

# One register of AVX-512 or AVX2, and two of NEON's 32. Wider vectors would spill in the filters' sums.
LANES = 16 if "+avx512f" in target_features() else 8


def _intrinsic(definition: Callable[..., Any]) -> Any:
    """A definition takes Numba's context and the arguments' types, and gives their signature and an emitter of IR."""
    return intrinsic(prefer_literal=True)(definition)


class MatrixType(types.Type):
    def __init__(self, rows: tuple[tuple[float, ...], ...]) -> None:
        self.rows = rows
        super().__init__(f"Matrix{sha256(repr(rows).encode()).hexdigest()[:16]}")


class _VectorType(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


register_model(MatrixType)(models.OpaqueModel)
unbox(MatrixType)(lambda _kind, _value, call: NativeValue(call.context.get_dummy_value()))


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(manager.lookup(kind.dtype).get_value_type(), LANES))  # type: ignore[no-untyped-call]


def _numbers(values: Sequence[int]) -> Any:
    return ir.VectorType(ir.IntType(32), len(values))(list(values))


def _repeated(builder: Any, value: Any, length: int) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, length)(None), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _numbers([0] * length))


def _call(builder: Any, name: str, vector: Any, result: Any, *arguments: Any) -> Any:
    """One of LLVM's own functions, in its form for this type of vector."""
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}" + ".p0" * name.startswith("masked")
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


class _Run:
    """Emits a load or store of `count` groups of `ways` samples, or of `LANES` groups if that is fewer."""

    def __init__(self, context: Any, builder: Any, kind: Any, array: Any, at: Any, count: Any, ways: int = 1) -> None:
        fields = context.make_array(kind)(context, builder, array)
        self.builder, self.ways, self.count = builder, ways, count
        self.vector = ir.VectorType(context.get_value_type(kind.dtype), ways * LANES)
        self.pointer = builder.bitcast(builder.gep(fields.data, [at]), self.vector.as_pointer())
        self.is_whole = builder.icmp_signed(">=", count, count.type(LANES))
        if context.enable_boundscheck:
            length = builder.mul(builder.select(self.is_whole, count.type(LANES), count), count.type(ways))
            for index in (at, builder.sub(builder.add(at, length), at.type(1))):
                cgutils.do_boundscheck(context, builder, index, fields.nitems)

    def load(self) -> Any:
        builder, vector = self.builder, self.vector
        result = cgutils.alloca_once(builder, vector)
        with builder.if_else(self.is_whole, likely=True) as (whole, part):
            with whole:
                builder.store(builder.load(self.pointer, align=1), result)
            with part:
                builder.store(_call(builder, "masked.load", vector, vector, *self._masked(), vector(None)), result)
        return builder.load(result)

    def store(self, value: Any) -> None:
        with self.builder.if_else(self.is_whole, likely=True) as (whole, part):
            with whole:
                self.builder.store(value, self.pointer, align=1)
            with part:
                _call(self.builder, "masked.store", self.vector, ir.VoidType(), value, *self._masked())

    def _masked(self) -> tuple[Any, Any, Any]:
        groups = _numbers([lane // self.ways for lane in range(self.vector.count)])
        count = _repeated(self.builder, self.builder.trunc(self.count, cgutils.int32_t), self.vector.count)
        return self.pointer, cgutils.int32_t(1), self.builder.icmp_signed("<", groups, count)


@_intrinsic
def load(_context: Any, array: Any, at: Any, count: Any = LANES) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _Run(context, builder, array, *arguments).load()

    return _VectorType(array.dtype)(array, types.intp, types.intp), emit


@_intrinsic
def load_floats(_context: Any, array: Any, at: Any, count: Any = LANES) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        run = _Run(context, builder, array, *arguments).load()
        return run if array.dtype == types.float32 else builder.uitofp(run, ir.VectorType(ir.FloatType(), LANES))

    return _VectorType(types.float32)(array, types.intp, types.intp), emit


@_intrinsic
def store(_context: Any, array: Any, at: Any, vector: Any, count: Any = LANES) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        _Run(context, builder, array, arguments[0], arguments[1], arguments[3]).store(arguments[2])

    return types.void(array, types.intp, vector, types.intp), emit


@_intrinsic
def load_deinterleaved(_context: Any, array: Any, at: Any, ways: Any, count: Any = LANES) -> Any:
    step = ways.literal_value

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        run = _Run(context, builder, array, arguments[0], arguments[1], arguments[3], step).load()
        parts = [builder.shuffle_vector(run, run, _numbers(range(way, step * LANES, step))) for way in range(step)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_VectorType(array.dtype), step)(array, types.intp, ways, types.intp), emit


@_intrinsic
def store_interleaved(_context: Any, array: Any, at: Any, vectors: Any, count: Any = LANES) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        runs = cgutils.unpack_tuple(builder, arguments[2])
        while half := len(runs) // 2:
            length = runs[0].type.count
            in_turn = _numbers([lane // 2 + lane % 2 * length for lane in range(2 * length)])
            runs = [builder.shuffle_vector(runs[k], runs[half + k], in_turn) for k in range(half)]
        _Run(context, builder, array, arguments[0], arguments[1], arguments[3], len(vectors)).store(runs[0])

    return types.void(array, types.intp, vectors, types.intp), emit


@_intrinsic
def product(_context: Any, matrix: Any, array: Any, starts: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = context.make_array(starts)(context, builder, arguments[2]).data
        kind = context.get_value_type(_VectorType(array.dtype))
        totals = [kind(None)] * len(matrix.rows)
        for k, column in enumerate(zip(*matrix.rows, strict=True)):
            index = builder.add(builder.load(builder.gep(first, [cgutils.intp_t(k)])), arguments[3])
            run = _Run(context, builder, array, arguments[1], index, index.type(LANES))
            samples = builder.load(run.pointer, align=1)
            totals = [
                _call(builder, "fmuladd", kind, kind, kind([tap] * LANES), samples, total) if tap else total
                for tap, total in zip(column, totals, strict=True)
            ]
        return context.make_tuple(builder, signature.return_type, totals)

    return types.UniTuple(_VectorType(array.dtype), len(matrix.rows))(matrix, array, starts, types.intp), emit


@_intrinsic
def prefetch(_context: Any, array: Any, at: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        address = builder.gep(context.make_array(array)(context, builder, arguments[0]).data, [arguments[1]])
        given = builder.bitcast(address, cgutils.voidptr_t), *map(cgutils.int32_t, (0, 2, 1))  # read, keep, data
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in given])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), given)

    return types.void(array, types.intp), emit


@_intrinsic
def repeated(_context: Any, number: Any, like: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _repeated(builder, arguments[0], LANES)

    return _VectorType(like.dtype)(like.dtype, like), emit


@_intrinsic
def root(_context: Any, vector: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return _call(builder, "sqrt", arguments[0].type, arguments[0].type, *arguments)

    return vector(vector), emit


@_intrinsic
def equal(_context: Any, one: Any, other: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.uitofp(builder.fcmp_ordered("==", *arguments), arguments[0].type)

    return one(one, other), emit


@_intrinsic
def minimum(_context: Any, one: Any, other: Any) -> Any:
    return one(one, other), partial(_select, "<")


@_intrinsic
def maximum(_context: Any, one: Any, other: Any) -> Any:
    return one(one, other), partial(_select, ">")


def _select(test: str, _context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
    return builder.select(builder.fcmp_ordered(test, *arguments), *arguments)


def _define(function: Callable[..., Any], emit: Callable[[Any, Any, Any], Any]) -> None:
    def typer(one: Any, other: Any) -> Any:
        return one if isinstance(one, _VectorType) and one == other else None

    type_callable(function)(lambda _context: typer)
    lower_builtin(function, _VectorType, _VectorType)(lambda _context, builder, _, pair: emit(builder, *pair))


_define(operator.add, ir.IRBuilder.fadd)
_define(operator.sub, ir.IRBuilder.fsub)
_define(operator.mul, ir.IRBuilder.fmul)
_define(operator.truediv, ir.IRBuilder.fdiv)
