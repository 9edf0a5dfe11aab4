"""The optimiser and its learning rate."""

from typing import Any

import torch
from torch import nn

from nnunetv2_swinmamba.models.settings import Settings
from nnunetv2_swinmamba.ops.precision import has_fast_bfloat16
from nnunetv2_swinmamba.training.muon import Muon

_LEAST_CHANNELS = 16


def _is_hidden_matrix(name: str, parameter: nn.Parameter) -> bool:
    """The first and last layers, the depthwise convolutions and the offsets are left to AdamW."""
    return min(parameter.shape[:2]) >= _LEAST_CHANNELS and not {"offsets", "seg_layers"} & {*name.split(".")}


def cpu_precision(settings: Settings, device: torch.device) -> torch.dtype:
    """For products and convolutions outside CUDA, where nnU-Net has float16 and its gradient scaler."""
    return torch.bfloat16 if settings.cpu_bfloat16 and has_fast_bfloat16(device) else torch.float32


def build_optimizer(network: nn.Module, settings: Settings, device: torch.device) -> torch.optim.AdamW:
    matrices: list[nn.Parameter] = []
    decayed: list[nn.Parameter] = []
    free: list[nn.Parameter] = []
    for name, parameter in network.named_parameters():
        if parameter.ndim < 2 or name.endswith("A_log"):
            free.append(parameter)
        elif settings.optimizer == "muon" and _is_hidden_matrix(name, parameter):
            matrices.append(parameter)
        else:
            decayed.append(parameter)
    groups: list[dict[str, Any]] = [
        {"params": decayed, "completed_steps": 0},
        {"params": free, "weight_decay": 0.0},
    ]
    options: dict[str, Any] = {
        "lr": settings.learning_rate,
        "weight_decay": settings.weight_decay,
        "eps": settings.adam_epsilon,
    }
    if settings.optimizer == "adamw":
        return torch.optim.AdamW(groups, fused=device.type in ("cpu", "cuda"), **options)
    # Not fused: the gradient scaler leaves it to a fused optimiser to skip steps that overflowed.
    return Muon([*groups, {"params": matrices, "muon": True}], cpu_precision(settings, device), **options)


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
