"""nnU-Net's own network and recipe, on our schedule."""

from dataclasses import replace
from typing import Any

import torch
from batchgeneratorsv2.transforms.base.basic_transform import BasicTransform
from batchgeneratorsv2.transforms.utils.compose import ComposeTransforms

from nnunetv2_swinmamba.models.settings import OVERRIDES_KEY, SCHEDULE_KEY, parse_settings
from nnunetv2_swinmamba.training.augmentation.pipeline import SeedTorchFromNumpy
from nnunetv2_swinmamba.training.defaults import training_devices
from nnunetv2_swinmamba.training.guards.safe_trainer import SafeTrainer
from nnunetv2_swinmamba.training.plans import fit_stock_architecture, overrides_of, patch_size_for

SCHEDULE_FIELDS = ("epochs", "iterations", "validation_iterations", "patch_size", "batch_size", "seed")


class nnUNetTrainerSWinMamba_StockTrainer(SafeTrainer):
    """The baseline for the recipe. Of the settings, it takes only SCHEDULE_FIELDS."""

    def describe(self, planned: dict[str, Any], begun: dict[str, Any] | None) -> dict[str, Any]:
        overrides = overrides_of(planned)
        self._unused = sorted(overrides.keys() - SCHEDULE_FIELDS)
        is_same_request = begun and begun.get(OVERRIDES_KEY, {}) == overrides
        asked = begun[SCHEDULE_KEY] if begun and is_same_request else overrides
        self.settings = replace(parse_settings({"batch_size": training_devices()} | asked), downscale=1)
        patch_size = patch_size_for(planned, self.settings)
        return planned | {
            "patch_size": patch_size,
            "batch_size": self.settings.batch_size,
            "architecture": fit_stock_architecture(planned["architecture"], patch_size),
            SCHEDULE_KEY: {field: getattr(self.settings, field) for field in SCHEDULE_FIELDS},
        }

    def get_training_transforms(self, *arguments: Any, **options: Any) -> BasicTransform:
        return ComposeTransforms(
            [SeedTorchFromNumpy(), super().get_training_transforms(*arguments, **options)]
        )

    def configure(self) -> None:
        self.num_epochs = self.settings.epochs
        self.num_iterations_per_epoch = self.settings.steps_in_an_epoch(len(self.do_split()[0]))
        self.num_val_iterations_per_epoch = self.settings.validation_iterations
        torch.manual_seed(self.settings.seed)
        if self._unused:
            self.print_to_log_file(f"WARNING: nnU-Net's own recipe has no use for {', '.join(self._unused)}.")
