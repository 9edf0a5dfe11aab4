"""Plans files: the overrides that `swinmamba plan` writes, and the full description that a trainer stores."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.json_files import parse_as, read_json, write_json
from nnunetv2_swinmamba.files.nnunet_folders import find_dataset, nnunet_root
from nnunetv2_swinmamba.models.manifest import PLAIN_UNET
from nnunetv2_swinmamba.models.settings import (
    FORMAT_VERSION,
    NETWORK_CLASS,
    OVERRIDES_KEY,
    RECORD_KEY,
    SCHEDULE_KEY,
    Settings,
    parse_settings,
    recorded_settings,
)
from nnunetv2_swinmamba.network.architecture import round_up
from nnunetv2_swinmamba.training.defaults import TrainingData, median_size, settings_for

STOCK_PLANS = "nnUNetPlans"
_PATCH_MULTIPLE = 64  # the same for every variant, so that they train on equal crops
_LEAST_MAP_SIDE = 4  # as in nnU-Net's planner


def plans_path(dataset_id: int, name: str) -> Path | None:
    """Where the data set's plans of that name are, if it has them."""
    return next(nnunet_root("nnUNet_preprocessed").glob(f"Dataset{dataset_id:03}_*/{name}.json"), None)


class _Plans(BaseModel):
    dataset_name: str
    plans_name: str
    configurations: dict[str, dict[str, Any]]


def read_plans(path: Path) -> dict[str, Any]:
    """A plans file that has a 2D configuration, and that bears its own name."""
    content = read_json(path)
    plans = parse_as(_Plans, content, path)
    if "2d" not in plans.configurations:
        raise InputError(f"{path}: has no configuration 2d")
    if (plans.dataset_name, plans.plans_name) != (path.parent.name, path.stem):
        raise InputError(
            f"{path}: its dataset_name and plans_name must be {path.parent.name} and {path.stem}"
        )
    return content


def write_plans(
    dataset_id: int, name: str, overrides: Mapping[str, Any], overwrite: bool = False, base: str = STOCK_PLANS
) -> Path:
    """Writes the `base` plans under a new name, with overrides. They share the preprocessed data."""
    # nnU-Net splits the names of results folders at double underscores.
    reserved = {STOCK_PLANS.lower(), "dataset", "dataset_fingerprint", "splits_final"}
    if not re.fullmatch(r"[A-Za-z0-9]+([-_][A-Za-z0-9]+)*", name) or name.lower() in reserved:
        raise InputError(
            f"{name!r} cannot name plans. Use letters, digits and single - or _, and none of nnU-Net's names."
        )
    if name.lower() == base.lower():
        raise InputError(f"The new plans need another name than {base}.")
    stock = plans_path(dataset_id, base)
    if stock is None and base != STOCK_PLANS:
        raise InputError(
            f"Data set {dataset_id} has no plans named {base}. nnUNetv2_plan_experiment writes them."
        )
    if stock is None:
        find_dataset("nnUNet_raw", dataset_id)
        raise InputError(f"Plan the data set first: nnUNetv2_plan_and_preprocess -d {dataset_id} -c 2d")
    plans = read_plans(stock)
    overrides = overrides_of(plans["configurations"]["2d"]) | dict(overrides)
    values = parse_settings(overrides).as_json()
    configuration = {
        **plans["configurations"]["2d"],
        OVERRIDES_KEY: {field: values[field] for field in overrides},
    }
    plans |= {"plans_name": name, "configurations": {"2d": configuration}}
    path = stock.with_name(f"{name}.json")
    if path.exists() and not overwrite and read_json(path) != plans:
        raise InputError(f"{path} exists with other content. Choose another --name, or pass --overwrite.")
    write_json(path, plans)
    return path


def overrides_of(configuration: Mapping[str, Any]) -> dict[str, Any]:
    ours = {key for key in configuration if "swinmamba" in key.lower()}
    if misspelt := sorted(ours - {OVERRIDES_KEY, RECORD_KEY, SCHEDULE_KEY}):
        raise InputError(f'The plans have a key "{misspelt[0]}". Settings belong under "{OVERRIDES_KEY}".')
    return parse_as(dict[str, Any], configuration.get(OVERRIDES_KEY, {}), f'"{OVERRIDES_KEY}" in the plans')


def choose_settings(
    configuration: Mapping[str, Any],
    preset: Mapping[str, Any],
    stored: Mapping[str, Any] | None,
    inherited: Mapping[str, Any],
    data: TrainingData,
) -> Settings:
    """Defaults, what is `inherited` from pretrained weights, the trainer's preset, and the plans' overrides.

    A results folder that was started with the same overrides keeps its `stored` settings, so a run
    outlives a change of our defaults.
    """
    overrides = overrides_of(configuration)
    if stored and RECORD_KEY in stored and stored.get(OVERRIDES_KEY, {}) == overrides:
        return recorded_settings(stored)
    for field in preset.keys() & overrides.keys() & {"variant", "network"}:
        if overrides[field] != preset[field]:
            raise InputError(
                f"The plans ask for {field} {overrides[field]} and the trainer for {preset[field]}. "
                f"Use -tr nnUNetTrainerSWinMamba, or plans that leave the {field} open."
            )
    settings = settings_for(configuration, data, {**inherited, **preset, **overrides})
    planned_network = configuration["architecture"]["network_class_name"]
    if settings.network == "swinmamba" and planned_network not in (PLAIN_UNET, NETWORK_CLASS):
        raise InputError(
            f"These plans are for a {planned_network.rpartition('.')[2]}, which this trainer would "
            "replace with SWinMamba. To train that network with our recipe, use "
            "-tr nnUNetTrainerSWinMamba_StockNetwork."
        )
    return settings


def fit_stock_architecture(architecture: Mapping[str, Any], patch_size: Sequence[int]) -> dict[str, Any]:
    """nnU-Net's planned network, without the stages that are too deep for this patch."""
    arguments = architecture["arch_kwargs"]
    pooling = np.cumprod(arguments["strides"], axis=0)
    stages = int(((patch_size % pooling == 0) & (patch_size // pooling >= _LEAST_MAP_SIDE)).all(1).sum())
    if stages < 2:
        raise InputError(f"nnU-Net's network cannot halve a patch of {patch_size[0]}. Use a multiple of 64.")
    kept = {
        name: value[-(stages - 1) :] if name.endswith("_decoder") else value[:stages]
        for name, value in arguments.items()
        if isinstance(value, list)
    }
    return {**architecture, "arch_kwargs": {**arguments, **kept, "n_stages": stages}}


def patch_size_for(configuration: Mapping[str, Any], settings: Settings) -> list[int]:
    if "patch_size" in overrides_of(configuration):
        return [settings.patch_size] * 2
    sides = median_size(configuration)
    multiple = _PATCH_MULTIPLE * settings.downscale
    return [min(settings.patch_size, round_up(round(side), multiple)) for side in sides]  # not on padding


def describe_model(configuration: Mapping[str, Any], settings: Settings) -> dict[str, Any]:
    """The configuration with the model and its training described in full."""
    patch_size = patch_size_for(configuration, settings)
    architecture = {
        "network_class_name": NETWORK_CLASS,
        "arch_kwargs": settings.network_arguments(),
        "_kw_requires_import": [],
    }
    if settings.network == "stock":
        seen = [math.ceil(side / settings.downscale) for side in patch_size]
        architecture = fit_stock_architecture(configuration["architecture"], seen)
    return {
        **configuration,
        "patch_size": patch_size,
        "batch_size": settings.batch_size,
        "architecture": architecture,
        RECORD_KEY: {"format_version": FORMAT_VERSION, "settings": settings.as_json()},
    }
