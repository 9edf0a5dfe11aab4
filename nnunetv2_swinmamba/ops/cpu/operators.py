"""The kernels as PyTorch operators, so that autograd and torch.compile know them."""

from typing import Any

import torch
from torch import Tensor
from torch.library import custom_op

from nnunetv2_swinmamba.ops.cpu import launch
from nnunetv2_swinmamba.ops.cpu.norm import normalise_and_activate
from nnunetv2_swinmamba.ops.fused import fused_backend
from nnunetv2_swinmamba.ops.interface import ScanWeights, Strings, Tensors


@custom_op("swinmamba::cpu_scan_sequences", mutates_args=(), device_types="cpu")
def scan_sequences(x: Tensor, weights: Tensors, training: bool) -> tuple[Tensor, Tensor]:
    return launch.scan_sequences(x, ScanWeights(*weights), training)


@custom_op("swinmamba::cpu_scan_sequences_backward", mutates_args=(), device_types="cpu")
def scan_sequences_backward(d_y: Tensor, saved: Tensor, x: Tensor, weights: Tensors) -> Tensors:
    _require_states(saved)
    return launch.scan_sequences_backward(d_y, x, saved, ScanWeights(*weights))


@custom_op("swinmamba::cpu_scan_strings", mutates_args=(), device_types="cpu")
def scan_strings(
    x: Tensor, drift: Tensor, weights: Tensors, window: int, stride: int, training: bool
) -> tuple[Tensor, Tensor]:
    return launch.scan_strings(x, Strings(drift, window, stride), ScanWeights(*weights), training)


@custom_op("swinmamba::cpu_scan_strings_backward", mutates_args=(), device_types="cpu")
def scan_strings_backward(
    d_y: Tensor, saved: Tensor, x: Tensor, drift: Tensor, weights: Tensors, window: int, stride: int
) -> Tensors:
    _require_states(saved)
    return launch.scan_strings_backward(d_y, x, Strings(drift, window, stride), saved, ScanWeights(*weights))


def _require_states(saved: Tensor) -> None:
    if saved.shape[-3] == 0:
        raise RuntimeError("The scan ran with training=False, so it saved no states for a backward pass.")


def _shaped_like(*tensors: Tensor) -> Tensors:
    return [tensor.new_empty(tensor.shape) for tensor in tensors]


@scan_sequences.register_fake
def _(x: Tensor, weights: Tensors, training: bool) -> tuple[Tensor, Tensor]:
    return x.new_empty(x.shape), launch.sequence_states(x, ScanWeights(*weights), training)


@scan_strings.register_fake
def _(
    x: Tensor, drift: Tensor, weights: Tensors, window: int, stride: int, training: bool
) -> tuple[Tensor, Tensor]:
    saved = launch.string_states(x, Strings(drift, window, stride), ScanWeights(*weights), training)
    return x.new_empty(*drift.shape[:3], window**2, 2, x.shape[-1]), saved


scan_sequences_backward.register_fake(lambda d_y, saved, x, weights: _shaped_like(x, *weights))
scan_strings_backward.register_fake(
    lambda d_y, saved, x, drift, weights, *_: _shaped_like(x, drift, *weights)
)


def _save(ctx: Any, saved: Tensor, *inputs: Tensor) -> None:
    ctx.mark_non_differentiable(saved)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(saved, *inputs)


def _save_sequences(ctx: Any, inputs: tuple, output: tuple) -> None:
    x, weights, _ = inputs
    _save(ctx, output[1], x, *weights)


def _save_strings(ctx: Any, inputs: tuple, output: tuple) -> None:
    x, drift, weights, ctx.window, ctx.stride, _ = inputs
    _save(ctx, output[1], x, drift, *weights)


def _differentiate_sequences(ctx: Any, d_y: Tensor, _: None) -> tuple:
    saved, x, *weights = ctx.saved_tensors
    d_x, *d_weights = scan_sequences_backward(d_y, saved, x, weights)
    return d_x, d_weights, None


def _differentiate_strings(ctx: Any, d_y: Tensor, _: None) -> tuple:
    saved, x, drift, *weights = ctx.saved_tensors
    d_x, d_drift, *d_weights = scan_strings_backward(d_y, saved, x, drift, weights, ctx.window, ctx.stride)
    return d_x, d_drift, d_weights, None, None, None


scan_sequences.register_autograd(_differentiate_sequences, setup_context=_save_sequences)
scan_strings.register_autograd(_differentiate_strings, setup_context=_save_strings)


def _needs_no_operator() -> bool:
    """An operator's first call imports torch's compiler, which takes longer than a prediction."""
    return not torch.compiler.is_compiling() and torch.is_inference_mode_enabled()


def _sequence_kernel(x: Tensor, weights: ScanWeights) -> Tensor:
    if _needs_no_operator():
        return launch.scan_sequences(x.float(), weights, training=False)[0]
    return scan_sequences(x.float(), list(weights), torch.is_grad_enabled())[0]


def _string_kernel(x: Tensor, strings: Strings, weights: ScanWeights) -> Tensor:
    drift, window, stride = strings.drift.float(), strings.window, strings.stride
    if _needs_no_operator():
        readable = x if x.dtype == torch.bfloat16 else x.float()
        return launch.scan_strings(readable, Strings(drift, window, stride), weights, training=False)[0]
    return scan_strings(x.float(), drift, list(weights), window, stride, torch.is_grad_enabled())[0]


BACKEND = fused_backend("numba", _sequence_kernel, _string_kernel)._replace(
    normalise_and_activate=normalise_and_activate
)
