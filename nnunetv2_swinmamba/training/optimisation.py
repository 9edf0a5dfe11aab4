"""The optimiser and its learning rate."""

import torch
from torch import nn

from nnunetv2_swinmamba.settings import Settings


def build_optimizer(network: nn.Module, settings: Settings, device: torch.device) -> torch.optim.AdamW:
    decayed: list[nn.Parameter] = []
    free: list[nn.Parameter] = []
    for name, parameter in network.named_parameters():
        (decayed if parameter.ndim > 1 and not name.endswith("A_log") else free).append(parameter)
    return torch.optim.AdamW(
        [{"params": decayed, "completed_steps": 0}, {"params": free, "weight_decay": 0.0}],
        lr=settings.learning_rate,
        weight_decay=settings.weight_decay,
        eps=1e-14,  # the offsets' first gradients are far below the default, which would hold them still
        fused=device.type in ("cpu", "cuda"),
    )


class WarmupPolySchedule:
    """A linear rise, then nnU-Net's polynomial decay, step by step.

    nnU-Net's checkpoints hold the optimiser but no scheduler, so the step count lives in the optimiser.
    """

    def __init__(self, optimizer: torch.optim.Optimizer, settings: Settings, total_steps: int) -> None:
        self.optimizer, self.settings, self.total_steps = optimizer, settings, total_steps

    @property
    def completed_steps(self) -> int:
        return self.optimizer.param_groups[0]["completed_steps"]

    def advance(self) -> None:
        self.optimizer.param_groups[0]["completed_steps"] += 1
        self.step()

    def step(self, epoch: int | None = None) -> None:
        """Sets the rate for the next step. nnU-Net passes the epoch, which the step count implies."""
        rise = min(1.0, (self.completed_steps + 1) / max(1.0, self.settings.warmup * self.total_steps))
        decay = max(0.0, 1 - self.completed_steps / self.total_steps) ** 0.9
        for group in self.optimizer.param_groups:
            group["lr"] = self.settings.learning_rate * rise * decay
