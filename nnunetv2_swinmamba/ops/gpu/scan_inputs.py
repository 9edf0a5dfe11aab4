"""What the scan's kernels read. They cut each sequence into chunks, and work on all chunks at once."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

CHUNK = tl.constexpr(64)
NO_STEP = tl.constexpr(float("-inf"))  # the raw step of padding: it leaves the state as it is


class ScanInputs(NamedTuple):
    """Also holds their gradients. B and C are columns of one contiguous tensor; the rest are contiguous."""

    u: Tensor  # (direction, batch, T, D)
    raw_step: Tensor  # the same shape, before the softplus
    B: Tensor  # (direction, batch, T, N)
    C: Tensor
    A: Tensor  # (direction, D, N); its gradient has one share for each chunk, shaped like the states

    def sizes(self) -> dict[str, int]:
        """The kernels' arguments of these names. B_stride is the distance between two tokens' B or C."""
        _, batch, tokens, inner = self.u.shape
        states = self.A.shape[-1]
        return {
            "batch": batch,
            "tokens": tokens,
            "inner": inner,
            "states": states,
            "B_stride": self.B.stride(2),
            "STATES": triton.next_power_of_2(states),
        }

    def states_shape(self) -> tuple[int, ...]:
        """(direction, batch, chunks, D, N)."""
        return *self.u.shape[:2], triton.cdiv(self.u.shape[2], CHUNK.value), *self.A.shape[1:]


@triton.jit
def softplus(x: tl.tensor) -> tl.tensor:
    # Steps start as small as 1e-3, where log(1 + e) keeps only four digits.
    e = tl.exp(-tl.abs(x))
    series = e * (1 - e * (1 / 2 - e * (1 / 3 - e / 4)))
    return tl.maximum(x, 0.0) + tl.where(e < 0.03, series, tl.log(1 + e))
