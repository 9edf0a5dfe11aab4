"""nnU-Net's -pretrained_weights, which copies tensors without asking what they were trained on."""

import inspect
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import torch
from nnunetv2.run import run_training
from torch import Tensor, nn

from nnunetv2_swinmamba.errors import InputError, some_of
from nnunetv2_swinmamba.files.json_files import read_json_as, write_json
from nnunetv2_swinmamba.models.checkpoints import read_checkpoint
from nnunetv2_swinmamba.models.loading import load_model
from nnunetv2_swinmamba.models.settings import RECORD_KEY, recorded_settings
from nnunetv2_swinmamba.training.guards.experiment import differences

ORIGIN_FILE = "pretrained_weights.json"
_NAME_OF_THE_OPTION = {
    run_training.maybe_load_checkpoint.__code__: "pretrained_weights_file",
    run_training.run_training.__code__: "pretrained_weights",
    run_training.run_ddp.__code__: "pretrained_weights",
}
_WRAPPERS = re.compile(r"^(module\.)?(_orig_mod\.)?")  # what DDP and torch.compile put before a name


class Weights(NamedTuple):
    """What -pretrained_weights names: a checkpoint, or a shipped or exported model."""

    source: str
    configuration: Mapping[str, Any]
    tensors: Mapping[str, Tensor]
    classes: list[str] | None  # None for a checkpoint, which nnU-Net loads itself


def weights_about_to_be_loaded() -> Weights | None:
    """nnU-Net tells a trainer nothing of the option, but builds it within the functions that have it."""
    frame = inspect.currentframe()
    while frame and frame.f_code not in _NAME_OF_THE_OPTION:
        frame = frame.f_back
    source = frame.f_locals[_NAME_OF_THE_OPTION[frame.f_code]] if frame else None
    if not source:
        return None
    path = Path(source).absolute()
    if path.is_file() and path.suffix not in (".safetensors", ".json"):
        checkpoint = read_checkpoint(path)
        configurations = checkpoint.init_args.plans.get("configurations", {})
        configuration = configurations.get(checkpoint.init_args.configuration, {})
        return Weights(str(path), configuration, checkpoint.network_weights, None)
    folds = [path.stem.removeprefix("fold_")] if path.suffix == ".safetensors" else None
    model = load_model(path.parent if path.is_file() else source, folds)
    description = model.manifest.description
    configuration = description.planned.model_dump(by_alias=True)
    origin = str(path if path.exists() else source)
    return Weights(origin, configuration, model.network.state_dict(), description.classes)


def inherited_settings(weights: Weights | None) -> dict[str, Any]:
    """The network that the weights are for, so that nobody has to spell it out."""
    if weights is None:
        return {}
    if RECORD_KEY not in weights.configuration:
        return {"downscale": 1}
    return recorded_settings(weights.configuration).network_arguments()


def check_weights_suit(weights: Weights, configuration: Mapping[str, Any], network: nn.Module) -> None:
    """Refuse weights that were trained on other inputs, or in another network. The classes may differ."""
    old, new = _meaning_of_weights(weights.configuration), _meaning_of_weights(configuration)
    found = [line for key in old if key in new for line in differences(old[key], new[key], key)]
    stored = {name: tensor.shape for name, tensor in weights.tensors.items()}
    misfits = [
        name
        for name, tensor in network.named_parameters()
        if ".seg_layers." not in name and stored.get(_WRAPPERS.sub("", name)) != tensor.shape
    ]
    if misfits and not found:
        found.append(f"the shapes of {some_of(misfits)}")
    if found:
        raise InputError(
            f"{weights.source} was trained with other settings: {'; '.join(found)}. "
            "Plan with the same ones, through `swinmamba plan --set`."
        )


def load_in_place_of_nnunet(weights: Weights, classes: list[str]) -> None:
    """nnU-Net's next call, which reads only its own checkpoints, is replaced that once.

    The last layer is kept if the classes are the same.
    """
    stock = run_training.load_pretrained_weights
    keeps_head = weights.classes == classes or len(weights.classes or ()) == len(classes) == 1

    @torch.no_grad()
    def load(network: nn.Module, *_: object, **__: object) -> None:
        run_training.load_pretrained_weights = stock
        for name, tensor in network.named_parameters():
            given = weights.tensors.get(_WRAPPERS.sub("", name))
            is_wanted = keeps_head or ".seg_layers." not in name
            if is_wanted and given is not None and given.shape == tensor.shape:
                tensor.copy_(given)

    run_training.load_pretrained_weights = load


def _meaning_of_weights(configuration: Mapping[str, Any]) -> dict[str, Any]:
    schemes = configuration.get("normalization_schemes")
    facts = {"normalization_schemes": schemes, "local_contrast": False, "downscale": 1}
    if RECORD_KEY in configuration:
        settings = recorded_settings(configuration)
        facts |= {name: getattr(settings, name) for name in ("network", "local_contrast", "downscale")}
        if settings.has_blocks:
            facts |= settings.network_arguments()
    return {key: value for key, value in facts.items() if value is not None}


def note_origin(fold_folder: Path, weights: Weights | None) -> None:
    if weights:
        write_json(fold_folder / ORIGIN_FILE, weights.source)
    else:
        (fold_folder / ORIGIN_FILE).unlink(missing_ok=True)


def refuse_to_continue_from_scratch(fold_folder: Path) -> None:
    """For `--c` without a checkpoint, where nnU-Net would start from random weights."""
    if (fold_folder / ORIGIN_FILE).exists():
        file = read_json_as(fold_folder / ORIGIN_FILE, str)
        raise InputError(
            f"{fold_folder} was stopped before its first checkpoint, so there is nothing to continue. "
            f"Start it again without --c, and with -pretrained_weights {file}"
        )
