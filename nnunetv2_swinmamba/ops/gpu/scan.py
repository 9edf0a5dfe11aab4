"""The selective scan, token by token, inside the chunks whose outputs are kept. Tiles are (chunk, D, N).

The backward pass stores no states. With h the state, λ its gradient, a_t = exp(A·step_t) and
b_t = step_t·u_t·B_t, the gradient of log(a_t) is q_t = λ_t·a_t·h_(t-1), and

    q_t = q_(t+1) + grad_y_t·C_t·a_t·h_(t-1) - a_(t+1)·λ_(t+1)·b_t

One term needs only h and the other only λ, so one kernel sweeps forwards and a second one backwards.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from nnunetv2_swinmamba.ops.gpu.scan_inputs import CHUNK, NO_STEP, ScanInputs, softplus
from nnunetv2_swinmamba.ops.gpu.tuning import tuned

ROWS_TO_TRY, MOST_STATES_IN_A_ROW = (2, 4), 256


@triton.jit
def _locate(
    A: tl.tensor, first_kept: tl.tensor,
    batch: tl.tensor, tokens: tl.tensor, inner: tl.tensor, states: tl.tensor, B_stride: tl.tensor,
    ROWS: tl.constexpr, CHANNELS: tl.constexpr, STATES: tl.constexpr,
) -> tuple:  # fmt: skip
    """Offsets of each chunk's first token into u, B and y, and of its state; then what bounds them."""
    chunks = (tokens + CHUNK - 1) // CHUNK
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None, None]
    d = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)[None, :, None]
    n = tl.arange(0, STATES)[None, None, :]
    item, chunk = row // (chunks - first_kept), first_kept + row % (chunks - first_kept)
    sequence = tl.program_id(2).to(tl.int64) * batch + item
    token = sequence * tokens + chunk * CHUNK
    output = token - (sequence + 1) * first_kept * CHUNK
    state = ((sequence * chunks + chunk) * inner + d) * states + n
    remaining = tl.where(item < batch, tokens - chunk * CHUNK, 0)
    channel = tl.program_id(2) * inner + d
    has_d, has_n = d < inner, n < states
    rate = tl.load(A + channel * states + n, has_d & has_n, 0.0)
    in_u, in_B, in_y = token * inner + d, token * B_stride + n, output * inner + d
    return in_u, in_B, in_y, state, channel, rate, remaining, has_d, has_n


@triton.jit
def _load_token(
    u: tl.tensor, raw_step: tl.tensor, B: tl.tensor, C: tl.tensor,
    in_u: tl.tensor, in_B: tl.tensor, live_d: tl.tensor, live_n: tl.tensor,
) -> tuple:  # fmt: skip
    u_t, raw = tl.load(u + in_u, live_d, 0.0), tl.load(raw_step + in_u, live_d, NO_STEP)
    return u_t, raw, tl.load(B + in_B, live_n, 0.0), tl.load(C + in_B, live_n, 0.0)


@tuned("ROWS", ROWS_TO_TRY)
@triton.jit
def _scan(
    u: tl.tensor, raw_step: tl.tensor, B: tl.tensor, C: tl.tensor, A: tl.tensor,
    D: tl.tensor, entering: tl.tensor, y: tl.tensor, first_kept: tl.tensor,
    batch: tl.tensor, tokens: tl.tensor, inner: tl.tensor, states: tl.tensor, B_stride: tl.tensor,
    ROWS: tl.constexpr, CHANNELS: tl.constexpr, STATES: tl.constexpr,
) -> None:  # fmt: skip
    in_u, in_B, in_y, state, channel, rate, remaining, has_d, has_n = _locate(
        A, first_kept, batch, tokens, inner, states, B_stride, ROWS, CHANNELS, STATES
    )
    shortcut = tl.load(D + channel, has_d, 0.0)
    h = tl.load(entering + state, (remaining > 0) & has_d & has_n, 0.0)
    for t in range(tl.minimum(CHUNK, tokens - first_kept * CHUNK)):
        live_d, live_n = (t < remaining) & has_d, (t < remaining) & has_n
        u_t, raw, B_t, C_t = _load_token(
            u, raw_step, B, C, in_u + t * inner, in_B + t * B_stride, live_d, live_n
        )
        step = softplus(raw)
        h = tl.exp(rate * step) * h + (step * u_t) * B_t
        tl.store(y + in_y + t * inner, tl.sum(h * C_t, 2, keep_dims=True) + shortcut * u_t, live_d)


@tuned("ROWS", ROWS_TO_TRY, restore=["grad_C"])
@triton.jit
def _sweep_states(
    u: tl.tensor, raw_step: tl.tensor, B: tl.tensor, C: tl.tensor, A: tl.tensor,
    entering: tl.tensor, grad_y: tl.tensor, state_terms: tl.tensor, grad_C: tl.tensor, grad_A: tl.tensor,
    first_kept: tl.tensor,
    batch: tl.tensor, tokens: tl.tensor, inner: tl.tensor, states: tl.tensor, B_stride: tl.tensor,
    ROWS: tl.constexpr, CHANNELS: tl.constexpr, STATES: tl.constexpr,
) -> None:  # fmt: skip
    in_u, in_B, in_y, state, _, rate, remaining, has_d, has_n = _locate(
        A, first_kept, batch, tokens, inner, states, B_stride, ROWS, CHANNELS, STATES
    )
    has_state = (remaining > 0) & has_d & has_n
    h = tl.load(entering + state, has_state, 0.0)
    dh_dA = tl.full((ROWS, CHANNELS, STATES), 0.0, tl.float32)
    grad_rate = tl.full((ROWS, CHANNELS, STATES), 0.0, tl.float32)
    for t in range(tl.minimum(CHUNK, tokens - first_kept * CHUNK)):
        live_d, live_n = (t < remaining) & has_d, (t < remaining) & has_n
        at_B, at_y = in_B + t * B_stride, in_y + t * inner
        u_t, raw, B_t, C_t = _load_token(u, raw_step, B, C, in_u + t * inner, at_B, live_d, live_n)
        step, grad = softplus(raw), tl.load(grad_y + at_y, live_d, 0.0)
        decay = tl.exp(rate * step)
        decayed = decay * h
        dh_dA = decay * dh_dA + step * decayed
        h = decayed + (step * u_t) * B_t
        grad_rate += grad * C_t * dh_dA
        tl.store(state_terms + at_y, grad * tl.sum(rate * C_t * decayed, 2, keep_dims=True), live_d)
        tl.atomic_add(grad_C + at_B, tl.sum(grad * h, 1, keep_dims=True), live_n, sem="relaxed")
    tl.store(grad_A + state, grad_rate, has_state)


@tuned("ROWS", ROWS_TO_TRY, restore=["grad_B"])
@triton.jit
def _sweep_gradients(
    u: tl.tensor, raw_step: tl.tensor, B: tl.tensor, C: tl.tensor, A: tl.tensor,
    D: tl.tensor, grad_y: tl.tensor, state_terms: tl.tensor,
    grad_u: tl.tensor, grad_raw_step: tl.tensor, grad_B: tl.tensor, grad_entering: tl.tensor,
    first_kept: tl.tensor,
    batch: tl.tensor, tokens: tl.tensor, inner: tl.tensor, states: tl.tensor, B_stride: tl.tensor,
    ROWS: tl.constexpr, CHANNELS: tl.constexpr, STATES: tl.constexpr,
) -> None:  # fmt: skip
    in_u, in_B, in_y, state, channel, rate, remaining, has_d, has_n = _locate(
        A, first_kept, batch, tokens, inner, states, B_stride, ROWS, CHANNELS, STATES
    )
    shortcut = tl.load(D + channel, has_d, 0.0)
    from_later = tl.full((ROWS, CHANNELS, STATES), 0.0, tl.float32)  # a_(t+1)·λ_(t+1)
    grad_decay = tl.full((ROWS, CHANNELS, 1), 0.0, tl.float32)  # Σ_n A·q_t
    length = tl.minimum(CHUNK, tokens - first_kept * CHUNK)
    for turn in range(length):
        t = length - 1 - turn
        live_d, live_n = (t < remaining) & has_d, (t < remaining) & has_n
        at_u, at_B, at_y = in_u + t * inner, in_B + t * B_stride, in_y + t * inner
        u_t, raw, B_t, C_t = _load_token(u, raw_step, B, C, at_u, at_B, live_d, live_n)
        step, grad = softplus(raw), tl.load(grad_y + at_y, live_d, 0.0)
        drive = step * u_t
        gradient_term = drive * tl.sum(rate * from_later * B_t, 2, keep_dims=True)
        grad_decay += tl.load(state_terms + at_y, live_d, 0.0) - gradient_term
        grad_h = from_later + grad * C_t
        grad_drive = tl.sum(grad_h * B_t, 2, keep_dims=True)
        tl.store(grad_u + at_u, grad_drive * step + grad * shortcut, live_d)
        tl.store(grad_raw_step + at_u, (grad_drive * u_t + grad_decay) / (1 + tl.exp(-raw)), live_d)
        tl.atomic_add(grad_B + at_B, tl.sum(grad_h * drive, 1, keep_dims=True), live_n, sem="relaxed")
        from_later = tl.exp(rate * step) * grad_h
    tl.store(grad_entering + state, from_later, (remaining > 0) & has_d & has_n)


def _launch(kernel: Any, inputs: ScanInputs, first_kept: int, *tensors: Tensor) -> None:
    _, batch, chunks, inner, _ = inputs.states_shape()
    sizes = inputs.sizes()
    channels = min(triton.next_power_of_2(inner), max(1, MOST_STATES_IN_A_ROW // sizes["STATES"]))

    def grid(tile: dict[str, int]) -> tuple[int, ...]:
        return triton.cdiv(batch * (chunks - first_kept), tile["ROWS"]), triton.cdiv(inner, channels), 2

    kernel[grid](*inputs, *tensors, first_kept=first_kept, **sizes, CHANNELS=channels)


def scan(inputs: ScanInputs, D: Tensor, entering: Tensor, first_kept: int) -> Tensor:
    """y = scan(u) + D·u, from chunk `first_kept` to the end."""
    y = inputs.u.new_empty(inputs.u[:, :, first_kept * CHUNK.value :].shape)
    _launch(_scan, inputs, first_kept, D, entering, y)
    return y


def scan_backward(
    inputs: ScanInputs, D: Tensor, entering: Tensor, first_kept: int, grad_y: Tensor, grads: ScanInputs
) -> Tensor:
    """Fills the scanned chunks of `grads`, whose B and C are zero, and returns the gradient of `entering`."""
    state_terms, grad_entering = torch.empty_like(grad_y), torch.zeros_like(entering)
    _launch(_sweep_states, inputs, first_kept, entering, grad_y, state_terms, grads.C, grads.A)
    _launch(
        _sweep_gradients, inputs, first_kept, D, grad_y, state_terms,
        grads.u, grads.raw_step, grads.B, grad_entering,
    )  # fmt: skip
    return grad_entering
