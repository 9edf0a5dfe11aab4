"""Activation functions and small matrix products on vectors."""

import math

from numpy import ndarray

from nnunetv2_swinmamba.ops.cpu.simd import (
    LANES,
    Vector,
    absolute,
    add_to_exponent,
    if_less,
    inlined,
    load,
    load_splat,
    routine,
    splat,
    store,
)

LOG2_E, LN_2 = math.log2(math.e), math.log(2)
_ROUNDER = 1.5 * 2**23  # a float32 sum with this has no bits left for a fraction


@inlined
def exp2(x: Vector) -> Vector:
    """2^x for x ≤ 0, to a relative 3e-7. Exactly 1 at 0, so slow decays do not drift."""
    x = if_less(x, -125.0, -125.0, x)
    rounded = x + _ROUNDER
    f = x - (rounded - _ROUNDER)
    power = 1.0 + f * (
        0.693146978 + f * (0.24022242 + f * (0.0555073376 + f * (0.009671518 + f * 0.00132647425)))
    )
    return add_to_exponent(power, rounded)


@inlined
def sigmoid(x: Vector) -> Vector:
    small = exp2(absolute(x) * -LOG2_E)
    return if_less(x, 0.0, small, 1.0) / (1.0 + small)


@inlined
def softplus(x: Vector) -> Vector:
    # log(1 + e) = 2 atanh(e / (2 + e)), which keeps its relative accuracy for the smallest steps.
    small = exp2(absolute(x) * -LOG2_E)
    z = small / (2.0 + small)
    square = z * z
    return if_less(x, 0.0, 0.0, x) + z * (
        2.0 + square * (0.666734844 + square * (0.396359295 + square * 0.339838735))
    )


@inlined
def _start_value(out: ndarray, row: int, column: int, accumulate: bool) -> Vector:
    return load(out, row, column) if accumulate else splat(0.0)


@routine
def multiply(
    left: ndarray, right: ndarray, out: ndarray, rows: int, depth: int, width: int, accumulate: bool
) -> None:
    """out[:rows, :width] = left[:rows, :depth] @ right[:depth, :width], or += if `accumulate`.

    The width is rounded up to whole vectors. Four rows at a time keep the multiply-add units busy.
    """
    grouped = rows - rows % 4
    for column in range(0, width, LANES):
        for row in range(0, grouped, 4):
            first = _start_value(out, row, column, accumulate)
            second = _start_value(out, row + 1, column, accumulate)
            third = _start_value(out, row + 2, column, accumulate)
            fourth = _start_value(out, row + 3, column, accumulate)
            for k in range(depth):
                values = load(right, k, column)
                first += load_splat(left, row, k) * values
                second += load_splat(left, row + 1, k) * values
                third += load_splat(left, row + 2, k) * values
                fourth += load_splat(left, row + 3, k) * values
            store(out, row, column, first)
            store(out, row + 1, column, second)
            store(out, row + 2, column, third)
            store(out, row + 3, column, fourth)
        for row in range(grouped, rows):
            total = _start_value(out, row, column, accumulate)
            for k in range(depth):
                total += load_splat(left, row, k) * load(right, k, column)
            store(out, row, column, total)


@routine
def clear(array: ndarray) -> None:
    for row in range(array.shape[0]):
        for column in range(0, array.shape[1], LANES):
            store(array, row, column, 0.0)
