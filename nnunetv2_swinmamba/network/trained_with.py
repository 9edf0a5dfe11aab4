"""Options that change what a network computes but no weight's shape, kept beside the weights."""

from typing import Any

import torch
from torch import nn

from nnunetv2_swinmamba.network.architecture import Architecture

WEIGHTLESS_OPTIONS = ("local_contrast", "string_stride", "downscale")


class TrainedWith(nn.Module):
    """Adds the options to the `state_dict`, and refuses weights that were trained with other ones."""

    options: torch.Tensor

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        values = [int(getattr(architecture, name)) for name in WEIGHTLESS_OPTIONS]
        self.register_buffer("options", torch.tensor(values))

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *_: Any, **__: Any) -> None:
        # Releases up to 0.2.1 stored none, and 0.3.0 had no downscale.
        stored = state_dict.get(f"{prefix}options", self.options).tolist()
        stored += [getattr(Architecture, name) for name in WEIGHTLESS_OPTIONS[len(stored) :]]
        differences = [
            f"{name}={bool(theirs) if name == 'local_contrast' else theirs}"
            for name, theirs, ours in zip(WEIGHTLESS_OPTIONS, stored, self.options.tolist(), strict=True)
            if theirs != ours
        ]
        if differences:
            raise RuntimeError(
                f"These weights were trained with {', '.join(differences)}. Build the network with the same."
            )
