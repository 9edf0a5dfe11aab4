"""Saving a model as a folder that is small and safe to share."""

import shutil
from itertools import chain
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.atomic import scratch_folder, write_atomically
from nnunetv2_swinmamba.files.json_files import write_json
from nnunetv2_swinmamba.files.locks import LOCK_FILE, locked
from nnunetv2_swinmamba.models.loading import Model, weights_file
from nnunetv2_swinmamba.models.manifest import FORMAT_VERSION, MANIFEST_FILE
from nnunetv2_swinmamba.vessels.connection import Limits


def export_model(model: Model, folder: Path, float16: bool = False) -> None:
    """Write the manifest and each fold's weights into a new or empty folder. A failure leaves it empty."""
    not_empty = InputError(f"{folder} exists and is not an empty folder. Choose another.")
    if folder.is_file():
        raise not_empty
    with locked(folder):
        if any(path.name != LOCK_FILE for path in folder.iterdir()):
            raise not_empty
        write_model(model, folder, float16)


def write_model(model: Model, folder: Path, float16: bool = False) -> None:
    """Into a folder that the caller owns. The manifest arrives last, since it makes the folder a model."""
    manifest = model.manifest.changed(format_version=FORMAT_VERSION, layers=list(model.layers))
    # Limits that were never chosen stay out, so that the model gains from better defaults.
    content = manifest.model_dump(exclude={"connection"} if manifest.connection == Limits() else None)
    with scratch_folder(folder) as draft:
        for fold, network in model.networks.items():
            tensors = _weights(network, float16)
            if not all(tensor.isfinite().all() for tensor in tensors.values()):
                raise InputError(f"{model.title} has weights that are not finite{' in float16' * float16}.")
            write_atomically(weights_file(draft, fold), safetensors.torch.save(tensors))
        for name, layer in model.layers.items():
            write_model(layer, draft / name, float16)
            shutil.rmtree(folder / name, ignore_errors=True)  # from a run that was killed just below
        write_json(draft / MANIFEST_FILE, content)
        for file in sorted(draft.iterdir(), key=lambda file: file.name == MANIFEST_FILE):
            file.replace(folder / file.name)


def _weights(network: nn.Module, float16: bool) -> dict[str, Tensor]:
    """Each tensor once, whereas the `state_dict` of nnU-Net's networks lists them under several names."""
    precision = torch.float16 if float16 else torch.float32
    return {
        name: (tensor.to(precision) if tensor.is_floating_point() else tensor).detach().contiguous()
        for name, tensor in chain(network.named_parameters(), network.named_buffers())
    }
