"""Loading a trained model without running anything from it."""

import hashlib
import json
import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import nn

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.dataset_json import DATASET_FILE
from nnunetv2_swinmamba.files.json_files import parse_as, read_json, read_json_as
from nnunetv2_swinmamba.models.building import build_network
from nnunetv2_swinmamba.models.checkpoints import CHECKPOINTS, read_checkpoint
from nnunetv2_swinmamba.models.manifest import MANIFEST_FILE, Description, Manifest
from nnunetv2_swinmamba.network.architecture import Architecture
from nnunetv2_swinmamba.network.unet import SWinMambaUNet
from nnunetv2_swinmamba.vessels.anatomy import Layer
from nnunetv2_swinmamba.vessels.connection import Limits

SHIPPED_MODELS = Path(__file__).parent / "shipped"
PLANS_FILE = "plans.json"
# The rest of dataset.json can list the training files, and with them patients' names.
_HARMLESS_DATASET_KEYS = ("channel_names", "labels", "regions_class_order")
_LAYER_CLASSES = {
    "artery_vein": ["artery", "vein"],
    "disc": ["disc", "fovea"],
    "avascular_zone": ["avascular_zone"],
}


@dataclass(frozen=True)
class Model:
    source: Path
    manifest: Manifest
    networks: dict[str, nn.Module]  # by fold
    layers: dict[Layer, "Model"] = field(default_factory=dict)  # as the manifest lists them

    @property
    def title(self) -> str:
        """For messages. A model that was trained on all cases has no folds to speak of."""
        folds = ", ".join(self.networks)
        return self.source.name if folds == "all" else f"{self.source.name} (fold {folds})"

    @property
    def network(self) -> Any:
        """The first fold's. The others differ only in their weights."""
        return next(iter(self.networks.values()))

    @property
    def architecture(self) -> Architecture | None:
        """None for nnU-Net's own networks."""
        return self.network.architecture if isinstance(self.network, SWinMambaUNet) else None

    @property
    def downscale(self) -> int:
        """How many times smaller the network sees what it is given."""
        return (self.architecture or self.network).downscale

    @property
    def has_blocks(self) -> bool:
        return self.architecture is not None and self.architecture.variant != "baseline"

    def changed(self, **fields: Any) -> "Model":
        """With these fields in its manifest. Raises InputError."""
        return replace(self, manifest=self.manifest.changed(**fields))

    def digest(self) -> str:
        """Equal for a results folder and its export, and in every release: output folders record it."""
        manifest = self.manifest
        digest = hashlib.sha256(json.dumps(manifest.description.model_dump(), sort_keys=True).encode())
        if manifest.field_diameter:
            digest.update(f"{manifest.field_diameter:g}".encode())
        if manifest.modality:
            digest.update(manifest.modality.model_dump_json().encode())
        if manifest.connection != Limits():
            digest.update(repr(manifest.connection).encode())
        if manifest.regions:
            digest.update(repr(manifest.regions).encode())
        for network in self.networks.values():
            for name, tensor in network.state_dict().items():
                if ".trained_with." not in name:  # the description says the same
                    digest.update(tensor.cpu().numpy().tobytes())
        for layer in self.layers.values():
            digest.update(layer.digest().encode())
        return digest.hexdigest()


def weights_file(folder: Path, fold: str) -> Path:
    """Where an exported model keeps that fold."""
    return folder / f"fold_{fold}.safetensors"


def load_model(
    model: str | os.PathLike[str], folds: Sequence[int | str] | None = None, checkpoint: str = "final"
) -> Model:
    """`model` is a results folder or one of its folds, an exported folder, or a shipped model's name.

    `checkpoint` is one of CHECKPOINTS. A results folder has the other two before its training ends.
    """
    if checkpoint not in CHECKPOINTS:
        raise InputError(f"The checkpoint is one of {', '.join(CHECKPOINTS)}, not {checkpoint!r}.")
    folder = _locate(model)
    wanted = [str(fold) for fold in folds or ()]
    if folder.name.startswith("fold_") and (folder.parent / PLANS_FILE).is_file():
        wanted = wanted or [folder.name.removeprefix("fold_")]
        folder = folder.parent
    try:
        if not (folder / MANIFEST_FILE).is_file():
            return _load_results(folder, wanted, f"checkpoint_{checkpoint}.pth")
        if checkpoint != "final":
            raise InputError("an exported model has no checkpoints to choose from")
        return _load_exported(folder, wanted)
    except InputError as error:
        raise InputError(f"Cannot use the model {folder}: {error}") from None
    except FileNotFoundError as error:
        raise InputError(f"The model {folder} is incomplete: {error}") from None
    except (RuntimeError, SafetensorError) as error:  # weights that are cut short, or of another network
        raise InputError(f"The model {folder} is damaged or incomplete: {error!r:.400}") from error


def _locate(model: str | os.PathLike[str]) -> Path:
    shipped = {file.parent.name: file.parent for file in SHIPPED_MODELS.glob(f"*/{MANIFEST_FILE}")}
    folder = Path(model).expanduser()
    if any(any(folder.glob(name)) for name in (MANIFEST_FILE, PLANS_FILE, "checkpoint_*.pth")):
        return folder.resolve()
    if str(model) in shipped:  # even beside a folder of pictures that has the same name
        return shipped[str(model)]
    plans = [*folder.glob(f"*/{PLANS_FILE}"), *folder.glob(f"*/*/{PLANS_FILE}")]
    inside = sorted(str(file.parent) for file in plans)
    raise InputError(
        f"{model} is not a model: expected an nnU-Net results folder, which holds {PLANS_FILE} and fold_0, "
        f"or an exported folder, which holds {MANIFEST_FILE}."
        + (f" Shipped models: {', '.join(sorted(shipped))}." if shipped else "")
        + (f" Models inside it: {', '.join(inside)}" if inside else "")
    )


def _choose_folds(available: Collection[str], wanted: Sequence[str]) -> list[str]:
    if missing := [fold for fold in wanted if fold not in available]:
        raise InputError(f"it has the finished folds {', '.join(available)}, not {', '.join(missing)}")
    # As in nnU-Net, the model trained on all cases joins no ensemble unasked.
    return list(dict.fromkeys(wanted)) or [fold for fold in available if fold != "all"] or ["all"]


def _untrained_network(description: Description) -> nn.Module:
    configuration = description.planned.model_dump(by_alias=True)
    # Building draws weights, and the caller's random numbers must not change.
    with torch.random.fork_rng(devices=[]):
        try:
            return build_network(configuration, description.channels, 1 + len(description.classes)).eval()
        except (TypeError, AssertionError) as error:  # how nnU-Net's networks refuse their arguments
            raise InputError(f"its plans describe no network: {error}") from error


def _load_results(folder: Path, wanted: Sequence[str], checkpoint_file: str) -> Model:
    paths = sorted(folder.glob(f"fold_*/{checkpoint_file}"))
    files = {path.parent.name.removeprefix("fold_"): path for path in paths}
    if not files:
        raise InputError(
            f"no fold has finished training (there is no fold_*/{checkpoint_file}). "
            "For a run that is under way, add --checkpoint best"
        )
    plans = read_json(folder / PLANS_FILE)
    dataset = read_json_as(folder / DATASET_FILE, dict[str, Any])
    networks = {}
    for fold in _choose_folds(files, wanted):
        checkpoint = read_checkpoint(files[fold])
        facts = {
            "trainer": checkpoint.trainer_name,
            "configuration": checkpoint.init_args.configuration,
            "mirror_axes": checkpoint.inference_allowed_mirroring_axes or None,
            "plans": plans,
            "dataset": {key: dataset[key] for key in _HARMLESS_DATASET_KEYS if key in dataset},
        }
        description = parse_as(Description, facts)
        networks[fold] = _untrained_network(description)
        networks[fold].load_state_dict(checkpoint.network_weights)
    return Model(folder, parse_as(Manifest, {"folds": list(networks), "description": description}), networks)


def _load_exported(folder: Path, wanted: Sequence[str]) -> Model:
    manifest = read_json_as(folder / MANIFEST_FILE, Manifest)
    networks = {}
    for fold in _choose_folds(manifest.folds, wanted or manifest.folds):
        networks[fold] = _untrained_network(manifest.description)
        safetensors.torch.load_model(networks[fold], weights_file(folder, fold))
    layers = {name: _load_exported(folder / name, []) for name in manifest.layers}
    for name, layer in layers.items():
        if layer.manifest.description.classes != _LAYER_CLASSES[name] or not layer.manifest.field_diameter:
            raise InputError(f"its {name} needs a field diameter, and the classes {_LAYER_CLASSES[name]}")
    return Model(folder, manifest.changed(folds=list(networks)), networks, layers)
