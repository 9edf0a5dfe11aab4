"""Muon (Jordan et al., 2024): momentum whose singular values are all brought near one.

torch's own takes no convolution kernels, and computes in bfloat16, which most CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ_STEPS = 5
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
MOST_ROWS = 128  # the cost for each weight grows with the rows that are treated together
_ADAM_STEP_SIZE = 0.2  # root mean square; matching it lets both share a rate (Liu et al., 2025)


def orthogonalise(matrices: Sequence[Tensor]) -> list[Tensor]:
    """Newton-Schulz iterations on matrices that are no taller than wide.

    They run on the small X Xᵀ instead of on X, and on all of one size at once.
    """
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    # Not by the norm alone: its squares underflow for the blocks' first gradients.
    scaled = [matrix / matrix.abs().max().clamp_min(torch.finfo(matrix.dtype).tiny) for matrix in matrices]
    by_rows = defaultdict(list)
    for index, matrix in enumerate(scaled):
        by_rows[len(matrix)].append(index)
    for rows, indices in by_rows.items():
        gram = torch.stack([scaled[index] @ scaled[index].T for index in indices])
        identity = torch.eye(rows, dtype=gram.dtype, device=gram.device)
        squared_norm = gram.diagonal(dim1=1, dim2=2).sum(1).clamp_min(1)[:, None, None]
        gram, factors = gram / squared_norm, identity * squared_norm.rsqrt()
        for remaining in reversed(range(NEWTON_SCHULZ_STEPS)):
            polynomial = gram.baddbmm(gram, gram, beta=b, alpha=c) + a * identity
            factors = polynomial @ factors
            if remaining:
                gram = polynomial @ gram @ polynomial
        for index, factor in zip(indices, factors, strict=True):
            scaled[index] = factor @ scaled[index]
    return scaled


def _wide_bands(weight: Tensor) -> tuple[Tensor, ...]:
    """Views of a contiguous weight as matrices of at most MOST_ROWS rows."""
    matrix = weight.view(len(weight), -1)
    return (matrix.T if matrix.shape[0] > matrix.shape[1] else matrix).split(MOST_ROWS)


class Muon(torch.optim.AdamW):
    """Muon for the groups marked `"muon": True`, and AdamW for the others."""

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            if group.get("muon"):
                self._step_matrices(group)
        super().step()
        return loss

    @torch.no_grad()
    def _step_matrices(self, group: dict[str, Any]) -> None:
        weights: list[Tensor] = []
        directions: list[Tensor] = []
        for weight in group["params"]:
            if weight.grad is None:
                continue
            state = self.state[weight]
            if not state:  # Adam's loader expects a step count
                state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
            state["step"] += 1
            state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
            weights += _wide_bands(weight)
            directions += _wide_bands(weight.grad.lerp(state["momentum"], MOMENTUM).contiguous())
            weight.grad = None  # so that AdamW passes over it
        for weight, update in zip(weights, orthogonalise(directions), strict=True):
            weight.mul_(1 - group["lr"] * group["weight_decay"])
            weight.add_(update, alpha=-group["lr"] * _ADAM_STEP_SIZE * weight.shape[1] ** 0.5)
