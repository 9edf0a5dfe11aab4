"""A vector of float32 for Numba kernels, whose auto-vectoriser gives up on the scan's short loops.

These are LLVM's portable vectors: one register with AVX-512, two with AVX2, four with NEON or SSE.
The functions compile to single instructions and exist only inside kernels.
"""

import hashlib
import logging
import operator
import platform
from collections.abc import Callable
from pathlib import Path
from typing import Any

from llvmlite import ir
from numba import extending, njit, types
from numba.core import cgutils, event
from numba.extending import models, overload, register_model

LANES = 16

Vector = Any  # for annotations: no Python value stands behind a vector
intrinsic: Any = extending.intrinsic  # callers leave out the first parameter, which Numba's stubs miss

_FLOAT, _INT = ir.FloatType(), ir.IntType(32)
_FLOATS, _INTS = ir.VectorType(_FLOAT, LANES), ir.VectorType(_INT, LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)  # NumPy has no bfloat16, so such arrays come as int16
_IS_X86 = platform.machine().lower() in ("x86_64", "amd64")
_FLUSH_TO_ZERO_AND_DENORMALS_ARE_ZERO = 0x8040

# Kernels allocate nothing, so reference counting (_nrt) would only slow their array slices down.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "_nrt": False}
_INTERNAL: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
routine: Callable[[Any], Any] = njit(**_INTERNAL)
inlined: Callable[[Any], Any] = njit(forceinline=True, **_INTERNAL)


def _digest_of_sources() -> str:
    sources = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(sources).hexdigest()[:12]


_SOURCES = _digest_of_sources()


class _CompilationNotice(event.Listener):
    """Numba sends this event only for what is not in its cache."""

    has_spoken = False

    def on_start(self, compilation: Any) -> None:
        if not self.has_spoken and compilation.data["dispatcher"].py_func.__qualname__.endswith(_SOURCES):
            self.has_spoken = True
            logging.getLogger(__name__).warning(
                "Compiling SWinMamba's kernels for this processor. That takes some seconds, once."
            )

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())


def kernel(function: Callable[..., None]) -> Any:
    """An entry point, cached beside its source or else in the user's cache folder."""
    # Numba names the cache after the function, and would miss an edit to the other files that it calls into.
    function.__qualname__ += f"_{_SOURCES}"
    try:
        return njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither is writable, as in a read-only container
        return njit(**_OPTIONS)(function)


class _VectorType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"float32x{LANES}")


_vector = _VectorType()


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _as_vector(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _vector:
        return value
    scalar = context.cast(builder, value, numba_type, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, _INT(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _lanewise(emit: Callable[..., Any], *operand_types: Any) -> tuple[Any, Any]:
    """An intrinsic's signature and code, where scalar operands are repeated in every lane."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        typed = zip(operands, signature.args, strict=True)
        return emit(builder, *(_as_vector(context, builder, *operand) for operand in typed))

    return _vector(*operand_types), generate


def _call(builder: Any, name: str, result: Any, *operands: Any, fastmath: tuple[str, ...] = ()) -> Any:
    function_type = ir.FunctionType(result, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, operands, fastmath=fastmath)


def _define_operator(python_operators: tuple[Any, ...], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, a: Any, b: Any) -> Any:
        # "contract" allows fused multiply-adds and nothing else: NaN and the order of sums are kept.
        return _lanewise(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=["contract"]), a, b)

    for python_operator in python_operators:
        overload(python_operator, jit_options={"forceinline": True})(
            lambda a, b: (lambda a, b: apply(a, b)) if _vector in (a, b) else None
        )


_define_operator((operator.add, operator.iadd), "fadd")
_define_operator((operator.sub,), "fsub")
_define_operator((operator.mul,), "fmul")
_define_operator((operator.truediv,), "fdiv")


@intrinsic
def splat(_: Any, value: Any) -> Any:
    return _lanewise(lambda builder, x: x, value)


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, x: Any, y: Any, first: Any, second: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", x, y), first, second)

    return _lanewise(emit, a, b, then, otherwise)


@intrinsic
def absolute(_: Any, value: Any) -> Any:
    return _lanewise(lambda builder, x: _call(builder, f"llvm.fabs.v{LANES}f32", _FLOATS, x), value)


@intrinsic
def add_to_exponent(_: Any, value: Any, amount: Any) -> Any:
    """value · 2^k, where k is the integer in the lowest mantissa bits of `amount`."""

    def emit(builder: Any, x: Any, k: Any) -> Any:
        shifted = builder.shl(builder.bitcast(k, _INTS), _INTS([23] * LANES))
        return builder.bitcast(builder.add(builder.bitcast(x, _INTS), shifted), _FLOATS)

    return _lanewise(emit, value, amount)


@intrinsic
def sum_lanes(_: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        name = f"llvm.vector.reduce.fadd.v{LANES}f32"
        return _call(builder, name, _FLOAT, _FLOAT(-0.0), operands[0], fastmath=("reassoc",))

    return types.float32(value), generate


def _address(context: Any, builder: Any, signature: Any, operands: Any, pointee: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, operands[0])
    row, column = (context.cast(builder, operands[i], signature.args[i], types.intp) for i in (1, 2))
    row_stride, column_stride = cgutils.unpack_tuple(builder, array.strides)
    if pointee != _FLOAT:  # known to be contiguous
        column_stride = column.type(4 if pointee == _FLOATS else 2)
    offset = builder.add(builder.mul(row, row_stride), builder.mul(column, column_stride))
    start = builder.bitcast(array.data, ir.IntType(8).as_pointer())
    return builder.bitcast(builder.gep(start, [offset]), pointee.as_pointer())


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + LANES], which must be contiguous and in bounds."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        if array.dtype == types.int16:  # bfloat16 is the upper half of a float32
            halves = builder.load(_address(context, builder, signature, operands, _HALVES), align=2)
            return builder.bitcast(builder.shl(builder.zext(halves, _INTS), _INTS([16] * LANES)), _FLOATS)
        return builder.load(_address(context, builder, signature, operands, _FLOATS), align=4)

    return _vector(array, row, column), generate


@intrinsic
def load_splat(_: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column] in every lane."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        scalar = builder.load(_address(context, builder, signature, operands, _FLOAT))
        return _as_vector(context, builder, scalar, types.float32)

    return _vector(array, row, column), generate


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        floats = _as_vector(context, builder, operands[3], value)
        if array.dtype == types.int16:
            rounded = builder.add(builder.bitcast(floats, _INTS), _INTS([1 << 15] * LANES))
            halves = builder.trunc(builder.lshr(rounded, _INTS([16] * LANES)), _HALVES)
            builder.store(halves, _address(context, builder, signature, operands, _HALVES), align=2)
        else:
            builder.store(floats, _address(context, builder, signature, operands, _FLOATS), align=4)

    return types.none(array, row, column, value), generate


@inlined
def add_to(array: Any, row: int, column: int, value: Vector) -> None:
    store(array, row, column, load(array, row, column) + value)


def _access_control_register(builder: Any, instruction: str, value: Any) -> Any:
    slot = cgutils.alloca_once_value(builder, value)
    if _IS_X86:  # other processors handle denormals at full speed
        address = builder.bitcast(slot, ir.IntType(8).as_pointer())
        _call(builder, f"llvm.x86.sse.{instruction}", ir.VoidType(), address)
    return builder.load(slot)


@intrinsic
def flush_denormals(_: Any) -> Any:
    """Make this thread treat denormals, which decay produces in bulk, as zero. Returns the former mode."""

    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        mode = _access_control_register(builder, "stmxcsr", _INT(0))
        flushing = builder.or_(mode, _INT(_FLUSH_TO_ZERO_AND_DENORMALS_ARE_ZERO))
        _access_control_register(builder, "ldmxcsr", flushing)
        return mode

    return types.int32(), generate


@intrinsic
def restore_mode(_: Any, mode: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, operands: Any) -> None:
        _access_control_register(builder, "ldmxcsr", operands[0])

    return types.none(types.int32), generate
