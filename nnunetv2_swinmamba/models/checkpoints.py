"""Reading nnU-Net's checkpoints without running anything from them."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel, ConfigDict

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.json_files import parse_as

CHECKPOINTS = ("final", "best", "latest")

# nnU-Net's checkpoints hold its log as NumPy scalars, which NumPy 1 and 2 pickle under different names.
_make_scalar = np.float32(0).__reduce__()[0]
_NUMPY_SCALARS: list[Any] = [
    (_make_scalar, "numpy.core.multiarray.scalar"),
    (_make_scalar, "numpy._core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(name)) for name in ("float16", "float32", "float64", "int32", "int64", "bool")),
]


class TrainerArguments(BaseModel):
    configuration: str
    plans: dict[str, Any] = {}


class Checkpoint(BaseModel):
    model_config = ConfigDict(arbitrary_types_allowed=True)

    network_weights: dict[str, torch.Tensor]
    trainer_name: str
    init_args: TrainerArguments
    inference_allowed_mirroring_axes: list[int] | None = None


def read_checkpoint(path: Path) -> Checkpoint:
    try:
        with torch.serialization.safe_globals(_NUMPY_SCALARS):
            content = torch.load(path, map_location="cpu", weights_only=True)
    except (FileNotFoundError, PermissionError):
        raise
    except Exception as error:  # the unpickler and the zip reader raise nearly any type on broken bytes
        raise InputError(f"{path} is damaged, or holds objects that could run code when loaded") from error
    return parse_as(Checkpoint, content, path)
