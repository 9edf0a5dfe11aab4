"""From tensors to the kernels' arrays and back. Shapes are those of `ops.fused`."""

import numpy as np
import torch
import torch.nn.functional as F
from numpy import ndarray
from torch import Tensor

from nnunetv2_swinmamba.ops.cpu import kernels
from nnunetv2_swinmamba.ops.cpu.layout import (
    as_array,
    block_count,
    empty_rows,
    new_workspace,
    pack_mambas,
    split_into_blocks,
    unpack_gradients,
    whole_vectors,
    zeros,
)
from nnunetv2_swinmamba.ops.cpu.simd import LANES
from nnunetv2_swinmamba.ops.cpu.threads import Share, run_shares
from nnunetv2_swinmamba.ops.cpu.windows import Grid, new_spectral
from nnunetv2_swinmamba.ops.interface import ScanWeights, Strings


def _padded(tensor: Tensor) -> ndarray:
    missing = whole_vectors(tensor.shape[-1]) - tensor.shape[-1]
    return as_array(F.pad(tensor, (0, missing)) if missing else tensor)


def _unpadded(array: ndarray, weights: ScanWeights) -> Tensor:
    return torch.from_numpy(array)[..., : weights.D.shape[1]].contiguous()


def _in_scan_order(array: ndarray, direction: int) -> ndarray:
    """(items, tokens, direction, D) -> a view (items, tokens, D)."""
    return array[:, :: -1 if direction else 1, direction]


def _history(weights: ScanWeights) -> int:
    return weights.conv_weight.shape[2] - 1


def _saved_states(x: Tensor, sequences: tuple[int, ...], blocks: int, weights: ScanWeights) -> Tensor:
    return x.new_empty(
        2, *sequences, blocks, weights.A.shape[2], whole_vectors(x.shape[-1]), dtype=torch.float32
    )


def _sum_by_direction(totals: list[tuple[int, ndarray]], weights: ScanWeights) -> list[Tensor]:
    tables = [np.sum([table for direction, table in totals if direction == wanted], 0) for wanted in (0, 1)]
    return unpack_gradients(np.stack(tables), weights)


def sequence_states(x: Tensor, weights: ScanWeights, training: bool) -> Tensor:
    return _saved_states(x, (x.shape[0],), block_count(0, x.shape[1]) if training else 0, weights)


def scan_sequences(x: Tensor, weights: ScanWeights, training: bool) -> tuple[Tensor, Tensor]:
    inputs, saved, mambas = _padded(x), sequence_states(x, weights, training), pack_mambas(weights)
    y, states, blocks = zeros(*inputs.shape), saved.numpy(), split_into_blocks(0, x.shape[1])

    def task(share: Share) -> None:
        mamba, history = mambas[share.direction], _history(weights)
        tokens, work = zeros(history + x.shape[1], inputs.shape[-1]), new_workspace(mamba)
        for item in range(share.first, share.last):
            tokens[history:] = _in_scan_order(inputs, share.direction)[item]
            outputs = _in_scan_order(y, share.direction)[item]
            kernels.scan_sequence(tokens, outputs, states[share.direction, item], blocks, mamba, work)

    run_shares(task, len(x))
    return _unpadded(y, weights), saved


def scan_sequences_backward(d_y: Tensor, x: Tensor, saved: Tensor, weights: ScanWeights) -> list[Tensor]:
    inputs, d_outputs, mambas = _padded(x), _padded(d_y), pack_mambas(weights)
    d_x, states, blocks = zeros(*inputs.shape), _padded(saved), split_into_blocks(0, x.shape[1])

    def task(share: Share) -> ndarray:
        mamba, history, d_weights = mambas[share.direction], _history(weights), empty_rows(weights)
        tokens, d_tokens = zeros(2, history + x.shape[1], inputs.shape[-1])
        d_totals, work = np.zeros(d_weights.table.shape), new_workspace(mamba)
        for item in range(share.first, share.last):
            tokens[history:] = _in_scan_order(inputs, share.direction)[item]
            kernels.scan_sequence_backward(
                tokens, d_tokens, _in_scan_order(d_outputs, share.direction)[item],
                states[share.direction, item], blocks, mamba, d_weights, d_totals, work,
            )  # fmt: skip
            _in_scan_order(d_x, share.direction)[item] = d_tokens[history:]
        return d_totals

    totals = [(share.direction, table) for share, table in run_shares(task, len(x))]
    return [_unpadded(d_x, weights), *_sum_by_direction(totals, weights)]


def _dropped_and_kept(strings: Strings) -> tuple[int, int]:
    return strings.drift.shape[-1] // 2 * strings.window**2, strings.window**2


def string_states(x: Tensor, strings: Strings, weights: ScanWeights, training: bool) -> Tensor:
    batch, h, w, axes, _ = strings.drift.shape
    blocks = block_count(*_dropped_and_kept(strings)) if training else 0
    return _saved_states(x, (batch * h * w, axes), blocks, weights)


class _StringJob:
    """What the forward and the backward pass over a map's strings share."""

    def __init__(self, x: Tensor, strings: Strings, weights: ScanWeights) -> None:
        batch, height, width, _, parts, _ = x.shape
        window = strings.window
        # The kernels check no bounds.
        if (
            height % window
            or width % window
            or strings.drift.shape[:4] != (batch, height // window, width // window, 2)
        ):
            raise ValueError(
                f"Strings {tuple(strings.drift.shape)} do not tile the map {tuple(x.shape[:3])}."
            )
        self.inner = whole_vectors(x.shape[-1])
        self.pixels = _padded(x).reshape(-1, 2, parts * self.inner)
        self.drift = strings.drift.detach().flatten(0, 2).contiguous().numpy()
        self.grids = [
            Grid(height, width, window, strings.stride, reverse, parts == 2) for reverse in (False, True)
        ]
        self.blocks = split_into_blocks(*_dropped_and_kept(strings))
        self.mambas = pack_mambas(weights)
        self.token_shape = _history(weights) + sum(_dropped_and_kept(strings)), self.inner

    def sampling_arguments(self, share: Share) -> tuple:
        grid = self.grids[share.direction]
        return (
            share.first, share.last, self.pixels[:, share.direction], self.drift, grid,
            new_spectral(grid, self.inner), zeros(*self.token_shape),
        )  # fmt: skip

    def pixels_reached(self, share: Share) -> slice:
        grid = self.grids[0]
        drift = np.nan_to_num(np.abs(self.drift[share.first : share.last]), nan=np.inf).max(initial=0)
        reach = max(int(min(float(drift), grid.height)) + 2, grid.stride * (self.drift.shape[2] // 2))
        per_row = grid.width // grid.window
        top, bottom = share.first // per_row * grid.window, ((share.last - 1) // per_row + 1) * grid.window
        return slice(max(top - reach, 0) * grid.width, min((bottom + reach) * grid.width, len(self.pixels)))


def scan_strings(x: Tensor, strings: Strings, weights: ScanWeights, training: bool) -> tuple[Tensor, Tensor]:
    job, saved = _StringJob(x, strings, weights), string_states(x, strings, weights, training)
    y, states = zeros(len(job.drift), strings.window**2, 2, job.inner), saved.numpy()
    dropped, kept = _dropped_and_kept(strings)
    differing = min(kept, _history(weights))  # kept tokens whose convolution reaches the window before
    apart, together = (
        split_into_blocks(dropped, differing),
        split_into_blocks(dropped, kept, dropped + differing),
    )

    def task(share: Share) -> None:
        mamba = job.mambas[share.direction]
        arguments = *job.sampling_arguments(share), _in_scan_order(y, share.direction)
        if training:
            kernels.scan_strings(*arguments, states[share.direction], job.blocks, mamba, new_workspace(mamba))
        else:
            no_states = states[share.direction, 0, 0]
            kernels.scan_strings_for_prediction(
                *arguments, no_states, apart, together, mamba, new_workspace(mamba)
            )

    run_shares(task, len(job.drift))
    return _unpadded(y.reshape(*strings.drift.shape[:3], *y.shape[1:]), weights), saved


def scan_strings_backward(
    d_y: Tensor, x: Tensor, strings: Strings, saved: Tensor, weights: ScanWeights
) -> list[Tensor]:
    job, d_outputs, states = _StringJob(x, strings, weights), _padded(d_y.flatten(0, 2)), _padded(saved)
    d_pixels, d_drift = zeros(*job.pixels.shape), zeros(2, *job.drift.shape)

    def task(share: Share) -> tuple[ndarray, ndarray]:
        mamba, d_weights, band = job.mambas[share.direction], empty_rows(weights), job.pixels_reached(share)
        # Neighbouring shares reach the same pixels, so all but the first add to a band of their own.
        d_band = d_pixels[band, share.direction]
        if share.first:
            d_band = zeros(len(d_band), d_band.shape[1] + LANES)[:, :-LANES]  # strided too: one compilation
        d_totals = np.zeros(d_weights.table.shape)
        kernels.scan_strings_backward(
            *job.sampling_arguments(share), zeros(*job.token_shape),
            _in_scan_order(d_outputs, share.direction),
            d_band, band.start, d_drift[share.direction], states[share.direction], job.blocks, mamba,
            d_weights, d_totals, new_workspace(mamba),
        )  # fmt: skip
        return d_band, d_totals

    results = run_shares(task, len(job.drift))
    for share, (d_band, _) in results:
        if share.first:
            d_pixels[job.pixels_reached(share), share.direction] += d_band
    return [
        _unpadded(d_pixels.reshape(*x.shape[:-1], job.inner), weights),
        torch.from_numpy(d_drift.sum(0).reshape(strings.drift.shape)),
        *_sum_by_direction([(share.direction, table) for share, (_, table) in results], weights),
    ]
