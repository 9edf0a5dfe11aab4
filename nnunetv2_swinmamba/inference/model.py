"""Loading a trained model without running anything from it, and exporting one."""

import dataclasses
import hashlib
import json
import os
import pickle
import shutil
from collections.abc import Collection, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn

from dataset_conversion.errors import InputError
from nnunetv2_swinmamba.inference.description import Description
from nnunetv2_swinmamba.inference.field_of_view import LEAST_DIAMETER

FORMAT_VERSION = 2
MANIFEST = "model.json"
SHIPPED_MODELS = Path(__file__).parent / "models"
_CHECKPOINT = "checkpoint_final.pth"
_MOST_DIAMETER = 5000

# nnU-Net's checkpoints hold its log as NumPy scalars, which NumPy 1 and 2 pickle under different names.
_make_scalar = np.float32(0).__reduce__()[0]
_NUMPY_SCALARS: list[Any] = [
    (_make_scalar, "numpy.core.multiarray.scalar"),
    (_make_scalar, "numpy._core.multiarray.scalar"),
    np.dtype,
    *(type(np.dtype(name)) for name in ("float16", "float32", "float64", "int32", "int64", "bool")),
]


@dataclass(frozen=True)
class Model:
    source: Path
    description: Description
    networks: dict[str, nn.Module]  # by fold
    field_diameter: float | None = None  # in pixels, of the round field of view in the training images

    def __post_init__(self) -> None:
        if self.field_diameter is not None and not LEAST_DIAMETER <= self.field_diameter <= _MOST_DIAMETER:
            raise InputError(f"A model's field diameter must be from {LEAST_DIAMETER} to {_MOST_DIAMETER}.")

    def digest(self) -> str:
        """Equal for a results folder and its export."""
        digest = hashlib.sha256(json.dumps(dataclasses.asdict(self.description), sort_keys=True).encode())
        if self.field_diameter:
            digest.update(f"{self.field_diameter:g}".encode())
        for network in self.networks.values():
            for tensor in network.state_dict().values():
                digest.update(tensor.cpu().numpy().tobytes())
        return digest.hexdigest()


def load_model(model: str | os.PathLike[str], folds: Sequence[int | str] | None = None) -> Model:
    """`model` is a results folder or one of its folds, an exported folder, or a shipped model's name."""
    folder, wanted = _locate(model), [str(fold) for fold in folds or ()]
    if folder.name.startswith("fold_") and (folder.parent / "plans.json").is_file():
        folder, wanted = folder.parent, wanted or [folder.name.removeprefix("fold_")]
    try:
        with torch.random.fork_rng(devices=[]):  # building a network draws weights
            return (_load_exported if (folder / MANIFEST).is_file() else _load_results)(folder, wanted)
    except InputError as error:
        raise InputError(f"Cannot use the model {folder}: {error}") from None
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        AssertionError,
        RuntimeError,
        SafetensorError,
    ) as error:
        raise InputError(f"The model {folder} is damaged or incomplete: {error!r:.400}") from error


def _locate(model: str | os.PathLike[str]) -> Path:
    shipped = {manifest.parent.name: manifest.parent for manifest in SHIPPED_MODELS.glob(f"*/{MANIFEST}")}
    folder = Path(model).expanduser()
    if any((folder / name).is_file() for name in (MANIFEST, "plans.json", _CHECKPOINT)):
        return folder.resolve()
    if str(model) in shipped:  # even beside a folder of pictures that has the same name
        return shipped[str(model)]
    inside = sorted(
        str(file.parent) for pattern in ("*/plans.json", "*/*/plans.json") for file in folder.glob(pattern)
    )
    raise InputError(
        f"{model} is not a model: expected an nnU-Net results folder, which holds plans.json and fold_0, "
        f"or an exported folder, which holds {MANIFEST}."
        + (f" Shipped models: {', '.join(sorted(shipped))}." if shipped else "")
        + (f" Models inside it: {', '.join(inside)}" if inside else "")
    )


def _choose_folds(available: Collection[str], wanted: Sequence[str]) -> list[str]:
    if not available:
        raise InputError(f"no fold has finished training (there is no fold_*/{_CHECKPOINT})")
    if missing := [fold for fold in wanted if fold not in available]:
        raise InputError(f"it has the finished folds {', '.join(available)}, not {', '.join(missing)}")
    # As in nnU-Net, the model trained on all cases joins no ensemble unasked.
    return list(dict.fromkeys(wanted)) or [fold for fold in available if fold != "all"] or ["all"]


def _read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        with torch.serialization.safe_globals(_NUMPY_SCALARS):
            return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, EOFError) as error:
        raise InputError(f"{path} is damaged, or holds objects that could run code when loaded") from error


def _load_results(folder: Path, wanted: Sequence[str]) -> Model:
    files = {
        file.parent.name.removeprefix("fold_"): file for file in sorted(folder.glob(f"fold_*/{_CHECKPOINT}"))
    }
    plans, dataset = (json.loads((folder / name).read_bytes()) for name in ("plans.json", "dataset.json"))
    networks = {}
    for fold in _choose_folds(files, wanted):
        checkpoint = _read_checkpoint(files[fold])
        mirror_axes = checkpoint.get("inference_allowed_mirroring_axes")
        description = Description(
            trainer=checkpoint["trainer_name"],
            configuration=checkpoint["init_args"]["configuration"],
            mirror_axes=list(mirror_axes) if mirror_axes else None,
            plans=plans,
            # The rest of dataset.json can list the training files, and with them patients' names.
            dataset={
                key: dataset[key]
                for key in ("channel_names", "labels", "regions_class_order")
                if key in dataset
            },
        )
        networks[fold] = description.build_network()
        networks[fold].load_state_dict(checkpoint["network_weights"])
    return Model(folder, description, networks)


def _load_exported(folder: Path, wanted: Sequence[str]) -> Model:
    manifest = json.loads((folder / MANIFEST).read_bytes())
    if manifest["format_version"] > FORMAT_VERSION:
        raise InputError("it was exported by a newer nnunetv2-swinmamba. Upgrade the package")
    description = Description(**manifest["description"])
    networks = {
        fold: description.build_network()
        for fold in _choose_folds(manifest["folds"], wanted or manifest["folds"])
    }
    for fold, network in networks.items():
        safetensors.torch.load_model(network, folder / f"fold_{fold}.safetensors")
    return Model(folder, description, networks, manifest.get("field_diameter"))


def export_model(model: Model, folder: Path, float16: bool = False) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not an empty folder. Choose another.")
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=folder, prefix=".exporting-") as staging:
        for fold, network in model.networks.items():
            stored = deepcopy(network).half() if float16 else network
            if not all(parameter.isfinite().all() for parameter in stored.parameters()):
                raise InputError(
                    f"The weights of fold {fold} are not finite{' in float16' if float16 else ''}."
                )
            safetensors.torch.save_model(stored, str(Path(staging, f"fold_{fold}.safetensors")))
        for file in Path(staging).iterdir():
            shutil.copyfile(
                file, folder / file.name
            )  # a copy, as safetensors makes files only their owner can read
    manifest = {
        "format_version": FORMAT_VERSION,
        "folds": list(model.networks),
        "field_diameter": model.field_diameter,
        "description": dataclasses.asdict(model.description),
    }
    (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n")  # last: it makes the folder a model
