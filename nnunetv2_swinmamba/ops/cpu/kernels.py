"""The compiled entry points. Each call is one thread's share of one direction."""

from numpy import ndarray

from nnunetv2_swinmamba.ops.cpu.layout import Blocks, Mamba, Rows, Workspace
from nnunetv2_swinmamba.ops.cpu.scan import copy_state, scan, scan_backward, scan_on
from nnunetv2_swinmamba.ops.cpu.simd import (
    LANES,
    flush_denormals,
    inlined,
    kernel,
    load,
    restore_mode,
    routine,
    store,
)
from nnunetv2_swinmamba.ops.cpu.windows import (
    Grid,
    Spectral,
    place,
    sample,
    sample_backward,
    transform,
    transform_backward,
)


@kernel
def scan_sequence(
    x: ndarray, y: ndarray, saved: ndarray, blocks: Blocks, mamba: Mamba, work: Workspace
) -> None:
    mode = flush_denormals()
    scan(x, y, saved, blocks, mamba, work)
    restore_mode(mode)


@kernel
def scan_sequence_backward(
    x: ndarray, d_x: ndarray, d_y: ndarray, saved: ndarray, blocks: Blocks, mamba: Mamba,
    d_weights: Rows, d_totals: ndarray, work: Workspace,
) -> None:  # fmt: skip
    mode = flush_denormals()
    scan_backward(x, d_x, d_y, saved, blocks, mamba, d_weights, d_totals, work)
    restore_mode(mode)


@inlined
def _window_at(grid: Grid, length: int, position: int, tokens: int) -> tuple[int, int]:
    """The string's window that is scanned at this position, and its first row among the tokens."""
    index = length - 1 - position if grid.reverse else position
    return index, tokens - (length // 2 + 1 - position) * grid.window**2


@routine
def _gather_string(
    pixels: ndarray, drift: ndarray, grid: Grid, patch: int, axis: int, spectral: Spectral, x: ndarray
) -> None:
    """Axis 1 must follow axis 0, whose centre window it keeps."""
    for position in range(drift.shape[2] // 2 + 1 - axis):
        index, start = _window_at(grid, drift.shape[2], position, len(x))
        at = place(grid, drift, patch, axis, index)
        sample(pixels, grid, at, spectral.sampled if grid.spectral else x[start:])
        if grid.spectral:
            transform(spectral, x[start:])


@kernel
def scan_strings(
    first: int, last: int, pixels: ndarray, drift: ndarray, grid: Grid, spectral: Spectral, x: ndarray,
    y: ndarray, saved: ndarray, blocks: Blocks, mamba: Mamba, work: Workspace,
) -> None:  # fmt: skip
    """Patches first to last. Adds to y: (patches, s², D), in the order of the scan."""
    mode = flush_denormals()
    for patch in range(first, last):
        for axis in range(2):
            _gather_string(pixels, drift, grid, patch, axis, spectral, x)
            scan(x, y[patch], saved[patch, axis], blocks, mamba, work)
    restore_mode(mode)


@kernel
def scan_strings_for_prediction(
    first: int, last: int, pixels: ndarray, drift: ndarray, grid: Grid, spectral: Spectral, x: ndarray,
    y: ndarray, no_states: ndarray, apart: Blocks, together: Blocks, mamba: Mamba, work: Workspace,
) -> None:  # fmt: skip
    """As `scan_strings`, but the centre window is scanned once for both axes.

    Once the convolution has left the windows before it, the two differ only in their states. The scan is
    linear in the state, so the sum of their outputs is twice the output from their mean state.
    """
    mode = flush_denormals()
    for patch in range(first, last):
        for axis in range(2):
            copy_state(work.state, work.other_state)
            _gather_string(pixels, drift, grid, patch, axis, spectral, x)
            scan(x, y[patch], no_states, apart, mamba, work)
        for n in range(len(work.state)):
            for d in range(0, x.shape[1], LANES):
                store(work.state, n, d, 0.5 * (load(work.state, n, d) + load(work.other_state, n, d)))
        scan_on(x, y[patch], no_states, together, mamba, work)
        for token in range(together.bounds[0] - together.dropped, y.shape[1]):
            for d in range(0, x.shape[1], LANES):
                store(y[patch], token, d, 2.0 * load(y[patch], token, d))
    restore_mode(mode)


@kernel
def scan_strings_backward(
    first: int, last: int, pixels: ndarray, drift: ndarray, grid: Grid, spectral: Spectral, x: ndarray,
    d_x: ndarray, d_y: ndarray, d_band: ndarray, band_start: int, d_drift: ndarray, saved: ndarray,
    blocks: Blocks, mamba: Mamba, d_weights: Rows, d_totals: ndarray, work: Workspace,
) -> None:  # fmt: skip
    mode = flush_denormals()
    for patch in range(first, last):
        for axis in range(2):
            _gather_string(pixels, drift, grid, patch, axis, spectral, x)
            scan_backward(x, d_x, d_y[patch], saved[patch, axis], blocks, mamba, d_weights, d_totals, work)
            for position in range(drift.shape[2] // 2 + 1):
                index, start = _window_at(grid, drift.shape[2], position, len(x))
                if grid.spectral:
                    transform_backward(spectral, d_x[start:])
                d_sampled = spectral.sampled if grid.spectral else d_x[start:]
                at = place(grid, drift, patch, axis, index)
                d_drift[patch, axis, index] = sample_backward(pixels, grid, at, d_sampled, d_band, band_start)
    restore_mode(mode)
