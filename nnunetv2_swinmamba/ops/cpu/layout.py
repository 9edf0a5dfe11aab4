"""How weights and working memory are laid out for the kernels: channels last, in whole vectors."""

from typing import NamedTuple

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor

from nnunetv2_swinmamba.ops.cpu.arithmetic import LOG2_E
from nnunetv2_swinmamba.ops.cpu.simd import LANES
from nnunetv2_swinmamba.ops.interface import ScanWeights

# A sequence goes through in blocks that stay in the first-level cache. Those whose outputs are kept are
# shorter, since their backward pass holds a state for every token.
DROPPED_BLOCK, KEPT_BLOCK = 64, 16


class Rows(NamedTuple):
    """One Mamba's inner weights, or their gradients, as views of one table with D columns."""

    table: ndarray
    conv_weight: ndarray  # K rows
    conv_bias: ndarray
    x_proj: ndarray  # R + 2N rows
    dt_proj: ndarray  # R rows
    dt_bias: ndarray
    A: ndarray  # N rows
    D: ndarray


class Mamba(NamedTuple):
    weights: Rows
    x_proj_columns: ndarray  # (D, R + 2N)
    decay_rate: ndarray  # A in powers of two


class Blocks(NamedTuple):
    bounds: ndarray  # block i holds tokens bounds[i] to bounds[i + 1]
    dropped: int  # tokens before the first output that is kept


class Workspace(NamedTuple):
    """What one thread needs for one block. A `d_` prefix marks the gradient of the loss."""

    u: ndarray
    u_slope: ndarray
    step: ndarray
    step_slope: ndarray
    later_steps: ndarray
    projected: ndarray  # each token's low-rank step size, B and C
    state: ndarray
    other_state: ndarray
    state_history: ndarray
    decay_history: ndarray
    d_u: ndarray
    d_step: ndarray
    d_projected: ndarray
    d_state: ndarray
    d_earlier_steps: ndarray
    lane_sums: ndarray


def whole_vectors(channels: int) -> int:
    return (channels + LANES - 1) // LANES * LANES


def zeros(*shape: int) -> ndarray:
    return torch.zeros(shape, dtype=torch.float32, device="cpu").numpy()  # aligned, unlike NumPy's own


def as_array(tensor: Tensor) -> ndarray:
    """Without a copy, if it is contiguous. The kernels take int16 for bfloat16, which NumPy lacks."""
    tensor = tensor.detach().contiguous()
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _as_rows(weight: Tensor, name: str) -> Tensor:
    """(direction, ...) -> a view (direction, rows, D)."""
    if weight.ndim == 2:
        return weight[:, None]
    return weight if name == "x_proj" else weight.mT


def _row_counts(weights: ScanWeights) -> list[int]:
    return [_as_rows(weight, name).shape[1] for name, weight in weights._asdict().items()]


def empty_rows(weights: ScanWeights) -> Rows:
    counts = _row_counts(weights)
    table = zeros(sum(counts), whole_vectors(weights.D.shape[1]))
    return Rows(table, *np.split(table, np.cumsum(counts)[:-1]))


def pack_mambas(weights: ScanWeights) -> list[Mamba]:
    """Padded channels have zero weights, so they stay zero and add nothing."""
    tables = torch.cat([_as_rows(weight, name) for name, weight in weights._asdict().items()], 1)
    mambas = []
    for table in tables.detach().numpy():
        rows = empty_rows(weights)
        rows.table[:, : table.shape[1]] = table
        columns = zeros(rows.table.shape[1], whole_vectors(len(rows.x_proj)))
        columns[:, : len(rows.x_proj)] = rows.x_proj.T
        mambas.append(Mamba(rows, columns, np.multiply(rows.A, LOG2_E, out=zeros(*rows.A.shape))))
    return mambas


def unpack_gradients(tables: ndarray, weights: ScanWeights) -> list[Tensor]:
    """(direction, rows, D in whole vectors) -> a gradient for each of the weights."""
    parts = torch.from_numpy(tables)[..., : weights.D.shape[1]].split(_row_counts(weights), 1)
    gradients = [weight.new_empty(weight.shape) for weight in weights]
    for name, gradient, part in zip(weights._fields, gradients, parts, strict=True):
        _as_rows(gradient, name).copy_(part)
    return gradients


def block_count(dropped: int, kept: int) -> int:
    return (dropped + DROPPED_BLOCK - 1) // DROPPED_BLOCK + (kept + KEPT_BLOCK - 1) // KEPT_BLOCK


def split_into_blocks(dropped: int, kept: int, start: int = 0) -> Blocks:
    end = dropped + kept
    bounds = [*range(start, dropped, DROPPED_BLOCK), *range(max(start, dropped), end, KEPT_BLOCK), end]
    return Blocks(np.array(bounds, np.int64), dropped)


def new_workspace(mamba: Mamba) -> Workspace:
    states, inner = mamba.decay_rate.shape
    projected = DROPPED_BLOCK, mamba.x_proj_columns.shape[1]
    history = (KEPT_BLOCK + 1) * states, inner
    shapes = {
        "projected": projected,
        "d_projected": projected,
        "state": (states, inner),
        "other_state": (states, inner),
        "d_state": (states, inner),
        "state_history": history,
        "decay_history": history,
        "d_earlier_steps": (1, inner),
        "lane_sums": (2 * states, LANES),
    }
    return Workspace(*(zeros(*shapes.get(name, (DROPPED_BLOCK, inner))) for name in Workspace._fields))
