"""Muon (Jordan et al., 2024): momentum whose singular values are all brought near one.

torch's own takes no convolution kernels, and computes in bfloat16, which most CPUs only emulate.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

MOMENTUM = 0.95
NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.7750, 2.0315)
# Five steps, in rounds. More than two to a round amplify the rounding of TF32 or bfloat16 products.
NEWTON_SCHULZ_ROUNDS = (2, 2, 1)
MOST_ROWS = 128  # the cost for each weight grows with the rows that are treated together
_ADAM_STEP_SIZE = 0.2  # root mean square; matching it lets both share a rate (Liu et al., 2025)


def orthogonalise(matrices: Tensor, precision: torch.dtype = torch.float32) -> Tensor:
    """Newton-Schulz iterations, X ← (a + b·XXᵀ + c·(XXᵀ)²) X, on a batch of wide matrices.

    Within a round they run on the small XXᵀ alone, and reach X as one product.
    """
    a, b, c = NEWTON_SCHULZ_COEFFICIENTS
    # Not by the norm alone: its squares underflow for the blocks' first gradients.
    x = matrices / matrices.abs().amax((1, 2), keepdim=True).clamp_min(torch.finfo(matrices.dtype).tiny)
    x = (x / torch.linalg.matrix_norm(x, keepdim=True).clamp_min(1)).to(precision)
    scaled_identity = a * torch.eye(x.shape[1], dtype=precision, device=x.device)

    def polynomial_of(gram: Tensor) -> Tensor:
        return gram.baddbmm(gram, gram, beta=b, alpha=c).add_(scaled_identity)

    for steps in NEWTON_SCHULZ_ROUNDS:
        gram = x @ x.mT
        factor = polynomial = polynomial_of(gram)
        for _ in range(steps - 1):
            gram = polynomial @ gram @ polynomial
            polynomial = polynomial_of(gram)
            factor = polynomial @ factor
        x = factor @ x
    return x.to(matrices.dtype)


def _wide_bands(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Views of contiguous weights as matrices of at most MOST_ROWS rows, and no taller than wide."""
    matrices = (tensor.view(len(tensor), -1) for tensor in tensors)
    wide = (matrix.T if matrix.shape[0] > matrix.shape[1] else matrix for matrix in matrices)
    return [band for matrix in wide for band in matrix.split(MOST_ROWS)]


class Muon(torch.optim.AdamW):
    """Muon for the groups marked `"muon": True`, and AdamW for the others."""

    def __init__(self, groups: Any, precision: torch.dtype = torch.float32, **options: Any) -> None:
        super().__init__(groups, foreach=True, **options)
        self.precision = precision

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        super().load_state_dict(state_dict)
        # nnU-Net loads checkpoints onto the GPU, where reading each step count would wait for the card.
        for state in self.state.values():
            state["step"] = state["step"].cpu()

    def step(self, closure: Any = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            if group.get("muon"):
                self._step_matrices(group)
        super().step()
        return loss

    @torch.no_grad()
    def _step_matrices(self, group: dict[str, Any]) -> None:
        weights = [weight for weight in group["params"] if weight.grad is not None]
        if not weights:
            return
        gradients = [weight.grad.contiguous() for weight in weights]
        for weight in weights:
            weight.grad = None  # so that AdamW passes over it
            if not self.state[weight]:  # Adam's loader expects a step count
                self.state[weight].update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_add_([self.state[weight]["step"] for weight in weights], 1)
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        torch._foreach_lerp_(gradients, momenta, MOMENTUM)  # Nesterov's look-ahead
        torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])

        by_shape = defaultdict(list)
        for band, direction in zip(_wide_bands(weights), _wide_bands(gradients), strict=True):
            by_shape[band.shape].append((band, direction))
        for (_, columns), pairs in by_shape.items():
            bands, directions = zip(*pairs, strict=True)
            updates = orthogonalise(torch.stack(directions), self.precision)
            torch._foreach_add_(bands, updates.unbind(), alpha=-group["lr"] * _ADAM_STEP_SIZE * columns**0.5)
