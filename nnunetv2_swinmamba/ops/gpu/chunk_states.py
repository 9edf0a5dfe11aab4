"""The state that enters each chunk, and its gradients, with no loop over tokens.

With τ_t the sum of the steps after token t in its chunk, and S the sum of all the chunk's steps,

    leaving = exp(A·S)·entering + Σ_t exp(A·τ_t)·step_t·u_t·B_t

That is all the work done for tokens whose outputs are dropped. Tiles are (token, D, N).
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from nnunetv2_swinmamba.ops.gpu.scan_inputs import CHUNK, NO_STEP, ScanInputs, softplus
from nnunetv2_swinmamba.ops.gpu.tuning import tuned

CHANNELS_TO_TRY, ELEMENTS_TO_TRY = (2, 8), (128, 256)


@triton.jit
def _locate(batch: tl.tensor, tokens: tl.tensor) -> tuple:
    """This program's tokens and chunk. It is never a sequence's last chunk, so it is whole."""
    chunks = (tokens + CHUNK - 1) // CHUNK
    sequence = tl.program_id(1).to(tl.int64) * batch + tl.program_id(0) // (chunks - 1)
    chunk = tl.program_id(0) % (chunks - 1)
    t = tl.arange(0, CHUNK)[:, None, None]
    return sequence * tokens + chunk * CHUNK + t, sequence * chunks + chunk, chunk, t < CHUNK - 1


@tuned("CHANNELS", CHANNELS_TO_TRY)
@triton.jit
def _summarise(
    u: tl.tensor, raw_step: tl.tensor, B: tl.tensor, A: tl.tensor, added: tl.tensor, step_sums: tl.tensor,
    batch: tl.tensor, tokens: tl.tensor, inner: tl.tensor, states: tl.tensor, B_stride: tl.tensor,
    CHANNELS: tl.constexpr, STATES: tl.constexpr,
) -> None:  # fmt: skip
    token, slot, _, has_next = _locate(batch, tokens)
    n = tl.arange(0, STATES)[None, None, :]
    B_t = tl.load(B + token * B_stride + n, n < states, 0.0)
    for first_channel in range(0, inner, CHANNELS):
        d = first_channel + tl.arange(0, CHANNELS)[None, :, None]
        has_d, has_state, at = d < inner, (d < inner) & (n < states), token * inner + d
        rate = tl.load(A + (tl.program_id(1) * inner + d) * states + n, has_state, 0.0)
        step = softplus(tl.load(raw_step + at, has_d, NO_STEP))
        later = tl.cumsum(softplus(tl.load(raw_step + at + inner, has_d & has_next, NO_STEP)), 0, True)
        terms = tl.exp(rate * later) * (step * tl.load(u + at, has_d, 0.0)) * B_t
        tl.store(added + (slot * inner + d) * states + n, tl.sum(terms, 0, keep_dims=True), has_state)
        tl.store(step_sums + slot * inner + d, tl.sum(step, 0, keep_dims=True), has_d)


@tuned("CHANNELS", CHANNELS_TO_TRY, restore=["grad_u", "grad_raw_step", "grad_B", "grad_A"])
@triton.jit
def _summarise_backward(
    u: tl.tensor, raw_step: tl.tensor, B: tl.tensor, A: tl.tensor,
    entering: tl.tensor, step_sums: tl.tensor, grad_leaving: tl.tensor,
    grad_u: tl.tensor, grad_raw_step: tl.tensor, grad_B: tl.tensor, grad_A: tl.tensor, first_kept: tl.tensor,
    batch: tl.tensor, tokens: tl.tensor, inner: tl.tensor, states: tl.tensor, B_stride: tl.tensor,
    CHANNELS: tl.constexpr, STATES: tl.constexpr,
) -> None:  # fmt: skip
    token, slot, chunk, has_next = _locate(batch, tokens)
    n = tl.arange(0, STATES)[None, None, :]
    B_t = tl.load(B + token * B_stride + n, n < states, 0.0)
    grad_B_t = tl.load(grad_B + token * B_stride + n, n < states, 0.0)
    for first_channel in range(0, inner, CHANNELS):
        d = first_channel + tl.arange(0, CHANNELS)[None, :, None]
        has_d, has_state, at = d < inner, (d < inner) & (n < states), token * inner + d
        state = (slot * inner + d) * states + n
        rate = tl.load(A + (tl.program_id(1) * inner + d) * states + n, has_state, 0.0)
        raw, u_t = tl.load(raw_step + at, has_d, NO_STEP), tl.load(u + at, has_d, 0.0)
        step, step_sum = softplus(raw), tl.load(step_sums + slot * inner + d, has_d, 0.0)
        later = tl.cumsum(softplus(tl.load(raw_step + at + inner, has_d & has_next, NO_STEP)), 0, True)

        grad_last = tl.load(grad_leaving + state, has_state, 0.0)
        grad_state = grad_last * tl.exp(rate * later)
        drive = step * u_t
        grad_B_t += tl.sum(grad_state * drive, 1, keep_dims=True)
        by_state = grad_state * B_t
        grad_drive = tl.sum(by_state, 2, keep_dims=True)

        # A step decays the entering state and all that earlier tokens added.
        inherited = grad_last * tl.exp(rate * step_sum) * tl.load(entering + state, has_state, 0.0)
        own = drive * tl.sum(rate * by_state, 2, keep_dims=True)
        grad_decay = tl.sum(rate * inherited, 2, keep_dims=True) + (tl.cumsum(own, 0) - own)
        grad_raw = (grad_drive * u_t + grad_decay) / (1 + tl.exp(-raw))
        grad_rate = step_sum * inherited + tl.sum(by_state * (drive * later), 0, keep_dims=True)

        # Elsewhere nothing has been written yet. Triton 3.9's interpreter makes integers of `mask & scalar`.
        scanned = d < tl.where(chunk >= first_kept, inner, 0)
        tl.store(grad_u + at, tl.load(grad_u + at, scanned, 0.0) + grad_drive * step, has_d)
        tl.store(grad_raw_step + at, tl.load(grad_raw_step + at, scanned, 0.0) + grad_raw, has_d)
        tl.store(grad_A + state, tl.load(grad_A + state, has_state, 0.0) + grad_rate, has_state)
    tl.store(grad_B + token * B_stride + n, grad_B_t, n < states)


@tuned("ELEMENTS", ELEMENTS_TO_TRY, key=["inner", "chunks"])
@triton.jit
def _carry(
    added: tl.tensor, step_sums: tl.tensor, A: tl.tensor, carried: tl.tensor,
    batch: tl.tensor, chunks: tl.tensor, inner: tl.tensor, states: tl.tensor,
    REVERSE: tl.constexpr, ELEMENTS: tl.constexpr,
) -> None:  # fmt: skip
    index = tl.program_id(0).to(tl.int64) * ELEMENTS + tl.arange(0, ELEMENTS)
    sequence, state = index // (inner * states), index % (inner * states)
    d, live = state // states, sequence < 2 * batch
    rate = tl.load(A + sequence // batch * inner * states + state, live, 0.0)
    value = tl.full((ELEMENTS,), 0.0, tl.float32)
    for turn in range(chunks):
        slot = sequence * chunks + (chunks - 1 - turn if REVERSE else turn)
        tl.store(carried + slot * inner * states + state, value, live)
        decay = tl.exp(rate * tl.load(step_sums + slot * inner + d, live, 0.0))
        value = decay * value + tl.load(added + slot * inner * states + state, live, 0.0)


def _carry_over_chunks(added: Tensor, step_sums: Tensor, A: Tensor, reverse: bool) -> Tensor:
    carried = torch.empty_like(added)
    _, batch, chunks, inner, states = added.shape

    def grid(tile: dict[str, int]) -> tuple[int, ...]:
        return (triton.cdiv(batch * A.numel(), tile["ELEMENTS"]),)

    _carry[grid](
        added, step_sums, A, carried, batch=batch, chunks=chunks, inner=inner, states=states, REVERSE=reverse
    )
    return carried


def _launch(kernel: Any, inputs: ScanInputs, *arguments: Tensor | int) -> None:
    _, batch, chunks, _, _ = inputs.states_shape()
    if chunks > 1:
        kernel[batch * (chunks - 1), 2](
            inputs.u, inputs.raw_step, inputs.B, inputs.A, *arguments, **inputs.sizes()
        )


def entering_states(inputs: ScanInputs) -> tuple[Tensor, Tensor]:
    """The states, and each chunk's sum of steps."""
    shape = inputs.states_shape()
    added, step_sums = inputs.u.new_zeros(shape), inputs.u.new_zeros(shape[:-1])
    _launch(_summarise, inputs, added, step_sums)
    return _carry_over_chunks(added, step_sums, inputs.A, reverse=False), step_sums


def entering_states_backward(
    inputs: ScanInputs,
    entering: Tensor,
    step_sums: Tensor,
    first_kept: int,
    grad_entering: Tensor,
    grads: ScanInputs,
) -> None:
    """Completes `grads`, which the scan has begun from chunk `first_kept` on."""
    grad_leaving = _carry_over_chunks(grad_entering, step_sums, inputs.A, reverse=True)
    _launch(
        _summarise_backward, inputs, entering, step_sums, grad_leaving,
        grads.u, grads.raw_step, grads.B, grads.A, first_kept,
    )  # fmt: skip
