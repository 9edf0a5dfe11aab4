"""Saving a model as a folder that is small and safe to share."""

from itertools import chain
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.atomic import write_atomically
from nnunetv2_swinmamba.files.json_files import write_json
from nnunetv2_swinmamba.files.locks import LOCK_FILE, locked
from nnunetv2_swinmamba.models.loading import Model, weights_file
from nnunetv2_swinmamba.models.manifest import FORMAT_VERSION, MANIFEST_FILE
from nnunetv2_swinmamba.vessels.connection import Limits


def export_model(model: Model, folder: Path, float16: bool = False) -> None:
    """Write the manifest and each fold's weights into a new or empty folder. A failure leaves it empty."""
    weights = {fold: _weights(network, float16) for fold, network in model.networks.items()}
    for fold, tensors in weights.items():
        if not all(tensor.isfinite().all() for tensor in tensors.values()):
            raise InputError(f"The weights of fold {fold} are not finite{' in float16' if float16 else ''}.")
    manifest = model.manifest.changed(format_version=FORMAT_VERSION)
    # Limits that were never chosen stay out, so that the model gains from better defaults.
    content = manifest.model_dump(exclude={"connection"} if manifest.connection == Limits() else None)
    not_empty = InputError(f"{folder} exists and is not an empty folder. Choose another.")
    if folder.is_file():
        raise not_empty
    with locked(folder):
        if any(path.name != LOCK_FILE for path in folder.iterdir()):
            raise not_empty
        try:
            for fold, tensors in weights.items():
                write_atomically(weights_file(folder, fold), safetensors.torch.save(tensors))
            write_json(folder / MANIFEST_FILE, content)  # last: it makes the folder a model
        except BaseException:
            for fold in weights:
                weights_file(folder, fold).unlink(missing_ok=True)
            raise


def _weights(network: nn.Module, float16: bool) -> dict[str, Tensor]:
    """Each tensor once, whereas the `state_dict` of nnU-Net's networks lists them under several names."""
    precision = torch.float16 if float16 else torch.float32
    return {
        name: (tensor.to(precision) if tensor.is_floating_point() else tensor).detach().contiguous()
        for name, tensor in chain(network.named_parameters(), network.named_buffers())
    }
