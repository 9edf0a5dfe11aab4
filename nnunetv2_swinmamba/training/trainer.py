"""SWinMamba's network and recipe in nnU-Net's training loop."""

from collections.abc import Mapping
from contextlib import nullcontext
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from batchgeneratorsv2.transforms.base.basic_transform import BasicTransform
from nnunetv2.utilities.plans_handling.plans_handler import ConfigurationManager, PlansManager
from torch import nn

from nnunetv2_swinmamba.files.dataset_json import LABEL_STEPS_KEY
from nnunetv2_swinmamba.models.building import build_network
from nnunetv2_swinmamba.network.downscale import shrink
from nnunetv2_swinmamba.ops.backends import backend_for, slow_device_advice
from nnunetv2_swinmamba.training.augmentation.pipeline import SCALES, UPRIGHT, adapt_transforms
from nnunetv2_swinmamba.training.defaults import TrainingData
from nnunetv2_swinmamba.training.guards.pretrained import inherited_settings, weights_about_to_be_loaded
from nnunetv2_swinmamba.training.guards.safe_trainer import one_line_errors
from nnunetv2_swinmamba.training.guards.stepwise_trainer import StepwiseTrainer
from nnunetv2_swinmamba.training.losses.guiding import any_vessel, guiding_loss
from nnunetv2_swinmamba.training.losses.skeleton_recall import WithSkeletonRecall
from nnunetv2_swinmamba.training.optimisation import WarmupPolySchedule, build_optimizer, cpu_precision
from nnunetv2_swinmamba.training.plans import choose_settings, describe_model
from nnunetv2_swinmamba.training.soft_labels import RoundShares, SoftLabelLoss

_VESSEL_LOG_ODDS = -3  # about one pixel in twenty
_UPRIGHT_TILT = np.radians(15)


class nnUNetTrainerSWinMamba(StepwiseTrainer):
    """Trains SWinMamba with the defaults of `Settings`, changed by `preset` and then by the plans.

    Example:
        nnUNetv2_train 1 2d 0 -tr nnUNetTrainerSWinMamba
    """

    preset: Mapping[str, Any] = MappingProxyType({})

    def describe(self, planned: dict[str, Any], begun: dict[str, Any] | None) -> dict[str, Any]:
        inherited = inherited_settings(weights_about_to_be_loaded())
        data = TrainingData(self._preprocessed, planned)
        self.settings = choose_settings(planned, self.preset, begun, inherited, data)
        return describe_model(planned, self.settings)

    def configure(self) -> None:
        settings = self.settings
        self.num_epochs = settings.epochs
        self.num_val_iterations_per_epoch = settings.validation_iterations
        self.initial_lr, self.weight_decay = settings.learning_rate, settings.weight_decay
        self.enable_deep_supervision = False
        self._label_steps: int | None = self.dataset_json.get(LABEL_STEPS_KEY)
        self.oversample_foreground_percent = settings.oversampling
        self.probabilistic_oversampling = True  # nnU-Net's fixed share rounds to nothing in a batch of one

    @staticmethod
    def build_network_architecture(
        plans_manager: PlansManager,
        configuration_manager: ConfigurationManager,
        num_input_channels: int,
        num_output_channels: int,
        enable_deep_supervision: bool = True,
    ) -> nn.Module:
        return build_network(configuration_manager.configuration, num_input_channels, num_output_channels)

    def initialize(self) -> None:
        with one_line_errors():
            backend = backend_for(self.device).name
        self.print_to_log_file(f"SWinMamba back end: {backend}. {self.settings}")
        if self.settings.has_blocks and (advice := slow_device_advice(self.device)):
            self.print_to_log_file(f"WARNING: {advice} To train on the CPU, add -device cpu.")
        self.num_iterations_per_epoch = self.settings.steps_in_an_epoch(len(self.do_split()[0]))
        torch.manual_seed(self.settings.seed)
        super().initialize()
        if self.settings.background_prior:
            self._start_from_background()

    @torch.no_grad()
    def _start_from_background(self) -> None:
        """Adam would take hundreds of steps to learn how rare vessels are."""
        *_, bias = (value for name, value in self.network.named_parameters() if ".seg_layers." in name)
        bias.fill_(_VESSEL_LOG_ODDS)
        if not self.label_manager.has_regions:
            bias.view(self.label_manager.num_segmentation_heads, -1)[0] = 0

    def _do_i_compile(self) -> bool:
        return super()._do_i_compile() and backend_for(self.device).traceable

    def configure_optimizers(self) -> tuple[torch.optim.Optimizer, WarmupPolySchedule]:
        optimizer = build_optimizer(self.network, self.settings, self.device)
        total_steps = self.num_epochs * self.num_iterations_per_epoch
        return optimizer, WarmupPolySchedule(optimizer, self.settings, total_steps)

    def _build_loss(self) -> nn.Module:
        loss = SoftLabelLoss() if self._label_steps else super()._build_loss()
        return WithSkeletonRecall(loss, self.settings.skeleton_recall, self.label_manager)

    def configure_rotation_dummyDA_mirroring_and_inital_patch_size(self) -> tuple[Any, ...]:
        rotation, flat, crop, mirror_axes = (
            super().configure_rotation_dummyDA_mirroring_and_inital_patch_size()
        )
        if self.settings.augmentation in SCALES:  # what is shrunk must still fill the patch
            crop = np.rint(crop * SCALES[self.settings.augmentation][1]).astype(int)
        if self.settings.augmentation in UPRIGHT:
            rotation, mirror_axes = (-_UPRIGHT_TILT, _UPRIGHT_TILT), None
            self.inference_allowed_mirroring_axes = None
        return rotation, flat, crop, mirror_axes

    def get_training_transforms(self, *arguments: Any, **options: Any) -> BasicTransform:
        stock = super().get_training_transforms(*arguments, **options)
        return adapt_transforms(stock, self.settings, self.label_manager, self._label_steps)

    def get_validation_transforms(self, *arguments: Any, **options: Any) -> BasicTransform:
        if self._label_steps:
            return RoundShares(self._label_steps)
        return super().get_validation_transforms(*arguments, **options)

    def set_deep_supervision_enabled(self, enabled: bool) -> None:
        """The network has one output."""

    def get_dataloaders(self) -> tuple[Any, Any]:
        # A resumed run must not replay the crops it began with.
        np.random.seed([self.settings.seed, self.local_rank, self.lr_scheduler.completed_steps])
        return super().get_dataloaders()

    def optimise(self, batch: dict) -> dict:
        """nnU-Net's own step has a fixed limit on the gradient, and mixed precision on CUDA alone."""
        images, target = (batch[key].to(self.device, non_blocking=True) for key in ("data", "target"))
        scaler = self.grad_scaler or torch.GradScaler(self.device.type, enabled=False)
        is_guided = self.settings.guiding and self.settings.has_blocks and self.settings.has_strings
        self.optimizer.zero_grad()
        precision = torch.float16 if scaler.is_enabled() else cpu_precision(self.settings, self.device)
        with torch.autocast(self.device.type, precision) if precision != torch.float32 else nullcontext():
            logits, strings = (
                self.network(images, with_strings=True) if is_guided else (self.network(images), {})
            )
        loss = self.loss(logits.float(), target)
        if is_guided:
            vessels = shrink(any_vessel(target, self.label_manager), self.settings.stride(0))
            loss = loss + self.settings.guiding * guiding_loss(strings, vessels)
        scaler.scale(loss).backward()
        scaler.unscale_(self.optimizer)
        if self.settings.gradient_limit:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.gradient_limit)
        scaler.step(self.optimizer)
        scaler.update()
        return {"loss": loss.detach().cpu().numpy()}
