"""nnU-Net's -pretrained_weights, which copies tensors without asking what they were trained on."""

import inspect
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from nnunetv2.run.run_training import maybe_load_checkpoint
from torch import nn

from nnunetv2_swinmamba.errors import InputError, some_of
from nnunetv2_swinmamba.files.json_files import read_json_as, write_json
from nnunetv2_swinmamba.models.checkpoints import read_checkpoint
from nnunetv2_swinmamba.models.settings import RECORD_KEY, recorded_settings
from nnunetv2_swinmamba.training.guards.experiment import differences

ORIGIN_FILE = "pretrained_weights.json"
_WRAPPERS = re.compile(r"^(module\.)?(_orig_mod\.)?")  # what DDP and torch.compile put before a name


def weights_about_to_be_loaded() -> Path | None:
    """nnU-Net tells a trainer nothing of the option, but initialises it from the function that has it."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not maybe_load_checkpoint.__code__:
        frame = frame.f_back
    file = frame.f_locals["pretrained_weights_file"] if frame else None
    return Path(file) if file else None


def check_weights_suit(file: Path, configuration: Mapping[str, Any], network: nn.Module) -> None:
    """Refuse weights that were trained on other inputs, or in another network. The classes may differ."""
    checkpoint = read_checkpoint(file)
    theirs = checkpoint.init_args.plans.get("configurations", {}).get(checkpoint.init_args.configuration, {})
    old, new = _meaning_of_weights(theirs), _meaning_of_weights(configuration)
    found = [line for key in old if key in new for line in differences(old[key], new[key], key)]
    stored = {name: tensor.shape for name, tensor in checkpoint.network_weights.items()}
    misfits = [
        name
        for name, tensor in network.named_parameters()
        if ".seg_layers." not in name and stored.get(_WRAPPERS.sub("", name)) != tensor.shape
    ]
    if misfits and not found:
        found.append(f"the shapes of {some_of(misfits)}")
    if found:
        raise InputError(
            f"{file} was trained with other settings: {'; '.join(found)}. "
            "Plan with the same ones, through `swinmamba plan --set`."
        )


def _meaning_of_weights(configuration: Mapping[str, Any]) -> dict[str, Any]:
    facts = {"normalization_schemes": configuration.get("normalization_schemes"), "local_contrast": False}
    if RECORD_KEY in configuration:
        settings = recorded_settings(configuration)
        facts |= {"network": settings.network, "local_contrast": settings.local_contrast}
        if settings.has_blocks:
            facts |= settings.network_arguments()
    return {key: value for key, value in facts.items() if value is not None}


def note_origin(fold_folder: Path, file: Path | None) -> None:
    if file:
        write_json(fold_folder / ORIGIN_FILE, str(file.absolute()))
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
