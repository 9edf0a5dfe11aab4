"""Plans files: the overrides that `swinmamba plan` writes, and the full description that a trainer stores."""

import json
import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np

from dataset_conversion.errors import InputError
from dataset_conversion.json_files import read_json
from dataset_conversion.nnunet_folders import find_dataset, nnunet_root
from nnunetv2_swinmamba.settings import (
    FORMAT_VERSION,
    NETWORK_CLASS,
    OVERRIDES_KEY,
    RECORD_KEY,
    Settings,
    parse_settings,
    recorded_settings,
)

STOCK_PLANS = "nnUNetPlans"
_PATCH_MULTIPLE = 64  # the same for every variant, so that they train on equal crops
_LEAST_MAP_SIDE = 4  # as in nnU-Net's planner


def plans_path(dataset_id: int, name: str) -> Path | None:
    """Where the data set's plans of that name are, if it has them."""
    return next(nnunet_root("nnUNet_preprocessed").glob(f"Dataset{dataset_id:03}_*/{name}.json"), None)


def write_plans(dataset_id: int, name: str, overrides: Mapping[str, Any], overwrite: bool = False) -> Path:
    """Writes the stock plans under a new name, with overrides. They share the preprocessed data."""
    # nnU-Net splits the names of results folders at double underscores.
    reserved = {STOCK_PLANS.lower(), "dataset", "dataset_fingerprint", "splits_final"}
    if not re.fullmatch(r"[A-Za-z0-9]+([-_][A-Za-z0-9]+)*", name) or name.lower() in reserved:
        raise InputError(
            f"{name!r} cannot name plans. Use letters, digits and single - or _, and none of nnU-Net's names."
        )
    values = parse_settings(overrides).as_json()
    stock = plans_path(dataset_id, STOCK_PLANS)
    if stock is None:
        find_dataset("nnUNet_raw", dataset_id)
        raise InputError(f"Plan the data set first: nnUNetv2_plan_and_preprocess -d {dataset_id} -c 2d")
    plans = read_json(stock)
    configuration = {
        **plans["configurations"]["2d"],
        OVERRIDES_KEY: {field: values[field] for field in overrides},
    }
    plans |= {"plans_name": name, "configurations": {"2d": configuration}}
    path = stock.with_name(f"{name}.json")
    if path.exists() and not overwrite and read_json(path) != plans:
        raise InputError(f"{path} exists with other content. Choose another --name, or pass --overwrite.")
    path.write_text(json.dumps(plans, indent=4))
    return path


def choose_settings(
    configuration: Mapping[str, Any], preset: Mapping[str, Any], stored: Mapping[str, Any] | None
) -> Settings:
    """Defaults, then the trainer's preset, then the plans' overrides.

    A results folder that was started with the same overrides keeps its `stored` settings, so a run
    outlives a change of our defaults.
    """
    overrides = configuration.get(OVERRIDES_KEY, {})
    if stored and RECORD_KEY in stored and stored.get(OVERRIDES_KEY, {}) == overrides:
        return recorded_settings(stored)
    for field in preset.keys() & overrides.keys() & {"variant", "network"}:
        if overrides[field] != preset[field]:
            raise InputError(
                f"The plans ask for {field} {overrides[field]} and the trainer for {preset[field]}. "
                f"Use -tr nnUNetTrainerSWinMamba, or plans that leave the {field} open."
            )
    return parse_settings({**preset, **overrides})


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


def describe_model(
    plans: Mapping[str, Any], name: str, configuration: Mapping[str, Any], settings: Settings
) -> dict:
    """A copy of the plans whose only configuration describes the model and its training in full."""
    patch_size = [settings.patch_size] * 2
    if "patch_size" not in configuration.get(OVERRIDES_KEY, {}):  # then do not train on padding
        sides = (round(side) for side in configuration["median_image_size_in_voxels"])
        patch_size = [min(settings.patch_size, side + -side % _PATCH_MULTIPLE) for side in sides]
    architecture = {
        "network_class_name": NETWORK_CLASS,
        "arch_kwargs": settings.network_arguments(),
        "_kw_requires_import": [],
    }
    if settings.network == "stock":
        architecture = fit_stock_architecture(configuration["architecture"], patch_size)
    described = {
        **{key: value for key, value in configuration.items() if key != "inherits_from"},
        "patch_size": patch_size,
        "batch_size": settings.batch_size,
        "architecture": architecture,
        RECORD_KEY: {"format_version": FORMAT_VERSION, "settings": settings.as_json()},
    }
    return deepcopy({**plans, "configurations": {name: described}})
