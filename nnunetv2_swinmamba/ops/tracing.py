"""What only torch.compile needs. It is apart because importing the compiler takes a second."""

from collections.abc import Callable

import torch


@torch.compiler.assume_constant_result
def run_untraced(choose: Callable[[torch.device], str], device: torch.device) -> str:
    """torch.compile runs the choice for real, and builds its result into the graph."""
    return choose(device)
