"""The kernels as torch operators, which autograd differentiates and torch.compile traces."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from nnunetv2_swinmamba.ops.fused import fourier_matrix, fused_backend
from nnunetv2_swinmamba.ops.gpu import mamba_core
from nnunetv2_swinmamba.ops.gpu.sampling import sample, sample_backward
from nnunetv2_swinmamba.ops.interface import ScanWeights, Strings, Tensors


@contextmanager
def _launching_on(x: Tensor) -> Iterator[None]:
    # Triton launches on the current device, and autocast would reach the products between the kernels.
    with torch.cuda.device_of(x), torch.autocast(x.device.type, enabled=False):
        yield


def _contiguous(tensors: Any) -> Tensors:
    return [tensor.contiguous() for tensor in tensors]


def _multiply_each(matrix: Tensor, windows: Tensor) -> Tensor:
    return torch.bmm(matrix.to(windows.dtype).expand(len(windows), -1, -1), windows)


def _string_tokens(x: Tensor, strings: Strings) -> Tensor:
    """(strings, T, direction, D)."""
    windows = sample(x, strings)
    count, _, _, parts, _, inner = windows.shape
    if parts == 2:
        fourier = fourier_matrix(strings.window, x.device)
        windows = _multiply_each(fourier.T, windows.view(-1, len(fourier), 2 * inner))
    return windows.view(count, -1, 2, inner)


@torch.library.custom_op("swinmamba::triton_scan_sequences", mutates_args=())
def scan_sequences(x: Tensor, weights: Tensors) -> Tensor:
    with _launching_on(x):
        return mamba_core.forward(x.contiguous(), ScanWeights(*_contiguous(weights)), x.shape[1])


@torch.library.custom_op("swinmamba::triton_scan_sequences_backward", mutates_args=())
def scan_sequences_backward(grad_y: Tensor, x: Tensor, weights: Tensors) -> Tensors:
    with _launching_on(x):
        grad_x, grad_weights = mamba_core.backward(x.contiguous(), ScanWeights(*_contiguous(weights)), grad_y)
        return _contiguous([grad_x, *grad_weights])


@torch.library.custom_op("swinmamba::triton_scan_strings", mutates_args=())
def scan_strings(x: Tensor, drift: Tensor, weights: Tensors, window: int, stride: int) -> Tensor:
    with _launching_on(x):
        tokens = _string_tokens(x.contiguous(), Strings(drift.contiguous(), window, stride))
        y = mamba_core.forward(tokens, ScanWeights(*_contiguous(weights)), window**2)
        return y.unflatten(0, drift.shape[:4]).sum(3)


@torch.library.custom_op("swinmamba::triton_scan_strings_backward", mutates_args=())
def scan_strings_backward(
    grad_y: Tensor, x: Tensor, drift: Tensor, weights: Tensors, window: int, stride: int
) -> Tensors:
    with _launching_on(x):
        x, strings = x.contiguous(), Strings(drift.contiguous(), window, stride)
        grad_tokens, grad_weights = mamba_core.backward(
            _string_tokens(x, strings),
            ScanWeights(*_contiguous(weights)),
            torch.stack([grad_y, grad_y], 3).flatten(0, 3),
        )
        parts, inner = x.shape[-2:]
        if parts == 2:
            fourier = fourier_matrix(window, x.device)
            grad_tokens = _multiply_each(fourier, grad_tokens.view(-1, window**2, 2 * inner))
        return _contiguous([*sample_backward(x, strings, grad_tokens), *grad_weights])


@scan_sequences.register_fake
def _sequences_result(x: Tensor, weights: Tensors) -> Tensor:
    return x.new_empty(x.shape, dtype=torch.float32)


@scan_strings.register_fake
def _strings_result(x: Tensor, drift: Tensor, weights: Tensors, window: int, stride: int) -> Tensor:
    return x.new_empty(*drift.shape[:3], window**2, 2, x.shape[-1], dtype=torch.float32)


@scan_sequences_backward.register_fake
def _sequences_gradients(grad_y: Tensor, x: Tensor, weights: Tensors) -> Tensors:
    return [tensor.new_empty(tensor.shape) for tensor in (x, *weights)]


@scan_strings_backward.register_fake
def _strings_gradients(
    grad_y: Tensor, x: Tensor, drift: Tensor, weights: Tensors, window: int, stride: int
) -> Tensors:
    return [tensor.new_empty(tensor.shape) for tensor in (x, drift, *weights)]


def _save_sequences(ctx: Any, inputs: tuple, output: Tensor) -> None:
    x, weights = inputs
    ctx.save_for_backward(x, *weights)


def _save_strings(ctx: Any, inputs: tuple, output: Tensor) -> None:
    x, drift, weights, ctx.window, ctx.stride = inputs
    ctx.save_for_backward(x, drift, *weights)


def _differentiate_sequences(ctx: Any, grad_y: Tensor) -> tuple:
    x, *weights = ctx.saved_tensors
    grad_x, *grad_weights = scan_sequences_backward(grad_y, x, weights)
    return grad_x, grad_weights


def _differentiate_strings(ctx: Any, grad_y: Tensor) -> tuple:
    x, drift, *weights = ctx.saved_tensors
    grad_x, grad_drift, *grad_weights = scan_strings_backward(
        grad_y, x, drift, weights, ctx.window, ctx.stride
    )
    return grad_x, grad_drift, grad_weights, None, None


scan_sequences.register_autograd(_differentiate_sequences, setup_context=_save_sequences)
scan_strings.register_autograd(_differentiate_strings, setup_context=_save_strings)


def _sequence_kernel(x: Tensor, weights: ScanWeights) -> Tensor:
    return scan_sequences(x, list(weights))


def _string_kernel(x: Tensor, strings: Strings, weights: ScanWeights) -> Tensor:
    return scan_strings(x, strings.drift.float(), list(weights), strings.window, strings.stride)


BACKEND = fused_backend("triton", _sequence_kernel, _string_kernel)
