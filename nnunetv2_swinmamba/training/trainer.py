"""SWinMamba's network and recipe in nnU-Net's training loop."""

import math
import time
from collections.abc import Mapping
from contextlib import nullcontext
from datetime import timedelta
from types import MappingProxyType
from typing import Any

import numpy as np
import torch
from batchgeneratorsv2.transforms.base.basic_transform import BasicTransform
from nnunetv2.utilities.plans_handling.plans_handler import ConfigurationManager, PlansManager
from torch import distributed, nn

from dataset_conversion.errors import InputError
from dataset_conversion.json_files import read_json
from dataset_conversion.nnunet_folders import nnunet_root
from nnunetv2_swinmamba.inference.description import build_network
from nnunetv2_swinmamba.ops.backends import backend_for
from nnunetv2_swinmamba.settings import Settings
from nnunetv2_swinmamba.training import cpu
from nnunetv2_swinmamba.training.augmentation import PHOTOGRAPH_SCALES, adapt_transforms
from nnunetv2_swinmamba.training.guarded import GuardedTrainer, one_line_errors
from nnunetv2_swinmamba.training.guards import check_fold_exists, check_same_experiment
from nnunetv2_swinmamba.training.optimisation import WarmupPolySchedule, build_optimizer
from nnunetv2_swinmamba.training.plans import choose_settings, describe_model
from nnunetv2_swinmamba.training.skeleton_recall import WithSkeletonRecall

_DEFAULT_DEVICE = torch.device("cuda")
_TIMED_STEPS = range(3, 13)  # the first steps compile


def _check_hardware(device: torch.device, settings: Settings) -> None:
    if not torch.get_device_module(device).is_available():
        raise InputError(
            f"No {device.type.upper()} device is available. To train on the CPU, add -device cpu."
        )
    if (
        distributed.is_available()
        and distributed.is_initialized()
        and settings.batch_size < distributed.get_world_size()
    ):
        raise InputError(
            f"A batch of {settings.batch_size} cannot be shared among {distributed.get_world_size()} GPUs. "
            "Use fewer, or `swinmamba plan --batch-size`."
        )


def _two_dimensional(plans: dict, name: str) -> dict:
    if name not in plans["configurations"]:
        raise InputError(f"The plans have no configuration {name}. SWinMamba is a 2D network: use 2d.")
    configuration = PlansManager(plans).get_configuration(name).configuration
    if len(configuration["patch_size"]) != 2:
        raise InputError(f"SWinMamba is a 2D network and {name} is a 3D configuration. Use 2d.")
    return configuration


class nnUNetTrainerSWinMamba(GuardedTrainer):
    preset: Mapping[str, Any] = MappingProxyType({})

    def __init__(
        self,
        plans: dict,
        configuration: str,
        fold: int,
        dataset_json: dict,
        device: torch.device = _DEFAULT_DEVICE,
    ) -> None:
        with one_line_errors():
            dataset, model = (
                plans["dataset_name"],
                f"{type(self).__name__}__{plans['plans_name']}__{configuration}",
            )
            preprocessed, results = (
                nnunet_root("nnUNet_preprocessed") / dataset,
                nnunet_root("nnUNet_results") / dataset / model,
            )
            planned = _two_dimensional(plans, configuration)
            stored = (
                read_json(results / "plans.json")["configurations"]
                if (results / "plans.json").exists()
                else {}
            )
            self.settings = choose_settings(planned, self.preset, stored.get(configuration))
            plans = describe_model(
                {"continue_training": False, **plans}, configuration, planned, self.settings
            )
            _check_hardware(device, self.settings)
            check_fold_exists(preprocessed, fold)
            check_same_experiment(results, preprocessed, plans, dataset_json)
        super().__init__(plans, configuration, fold, dataset_json, device)
        self.num_epochs = self.settings.epochs
        self.num_val_iterations_per_epoch = self.settings.validation_iterations
        self.initial_lr, self.weight_decay = self.settings.learning_rate, self.settings.weight_decay
        self.enable_deep_supervision = False
        self.oversample_foreground_percent = self.settings.oversampling
        self.probabilistic_oversampling = True  # nnU-Net's fixed share rounds to nothing in a batch of one
        self._step_times: list[float] = []
        if self.device.type == "cpu":
            cpu.limit_threads()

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
        self.backend_name = backend_for(self.device).name
        self.print_to_log_file(f"SWinMamba back end: {self.backend_name}. {self.settings}")
        if self.settings.iterations == "pass":
            self.num_iterations_per_epoch = math.ceil(len(self.do_split()[0]) / self.settings.batch_size)
        else:
            self.num_iterations_per_epoch = self.settings.iterations
        torch.manual_seed(self.settings.seed)
        super().initialize()
        if self.settings.background_prior:
            self._start_from_background()

    @torch.no_grad()
    def _start_from_background(self) -> None:
        """Vessels are about one pixel in twenty, which Adam would take hundreds of steps to learn."""
        *_, bias = (value for name, value in self.network.named_parameters() if ".seg_layers." in name)
        bias.fill_(-3)
        if not self.label_manager.has_regions:
            bias[0] = 0

    def _do_i_compile(self) -> bool:
        # Tracing the reference would unroll its loop over the tokens.
        return super()._do_i_compile() and self.backend_name == "triton"

    def configure_optimizers(self) -> tuple[torch.optim.Optimizer, WarmupPolySchedule]:
        optimizer = build_optimizer(self.network, self.settings, self.device)
        return optimizer, WarmupPolySchedule(
            optimizer, self.settings, self.num_epochs * self.num_iterations_per_epoch
        )

    def _build_loss(self) -> nn.Module:
        return WithSkeletonRecall(super()._build_loss(), self.settings.skeleton_recall, self.label_manager)

    def configure_rotation_dummyDA_mirroring_and_inital_patch_size(self) -> tuple[Any, ...]:
        rotation, flat, crop, mirror_axes = (
            super().configure_rotation_dummyDA_mirroring_and_inital_patch_size()
        )
        if self.settings.augmentation == "photograph":  # what is shrunk must still fill the patch
            crop = np.rint(crop * PHOTOGRAPH_SCALES[1]).astype(int)
        return rotation, flat, crop, mirror_axes

    def get_training_transforms(self, *arguments: Any, **options: Any) -> BasicTransform:
        stock = super().get_training_transforms(*arguments, **options)
        return adapt_transforms(stock, self.settings, self.label_manager)

    def set_deep_supervision_enabled(self, enabled: bool) -> None:
        """The network has one output."""

    def plot_network_architecture(self) -> None:
        """nnU-Net's plotter cannot trace the kernels."""

    def get_dataloaders(self) -> tuple[Any, Any]:
        # A resumed run must not replay the crops it began with.
        entropy = [self.settings.seed, self.local_rank, self.lr_scheduler.completed_steps]
        np.random.seed(entropy)
        torch.manual_seed(np.random.randint(2**31))
        with cpu.without_augmentation_workers() if self.device.type == "cpu" else nullcontext():
            return super().get_dataloaders()

    def on_train_start(self) -> None:
        if not self.was_initialized:
            self.initialize()
        super().on_train_start()

    def optimise(self, batch: dict) -> dict:
        """nnU-Net's step, whose limit on the gradient is fixed."""
        images, target = (batch[key].to(self.device, non_blocking=True) for key in ("data", "target"))
        scaler = self.grad_scaler or torch.GradScaler(self.device.type, enabled=False)
        self.optimizer.zero_grad()
        with torch.autocast(self.device.type, torch.float16, enabled=scaler.is_enabled()):
            loss = self.loss(self.network(images), target)
        scaler.scale(loss).backward()
        scaler.unscale_(self.optimizer)
        if self.settings.gradient_limit:
            nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.gradient_limit)
        scaler.step(self.optimizer)
        scaler.update()
        return {"loss": loss.detach().cpu().numpy()}

    def train_step(self, batch: dict) -> dict:
        result = super().train_step(batch)
        if len(self._step_times) < _TIMED_STEPS.stop:
            self._step_times.append(time.monotonic())
            if len(self._step_times) == _TIMED_STEPS.stop:
                self._log_expected_time()
        return result

    def _log_expected_time(self) -> None:
        seconds = float(np.median(np.diff(self._step_times[_TIMED_STEPS.start :])))
        remaining = self.lr_scheduler.total_steps - self.lr_scheduler.completed_steps
        expected = timedelta(seconds=round(seconds * remaining))
        self.print_to_log_file(
            f"Expected training time: {expected} for {remaining} more steps of {seconds:.2f} s."
        )
        if self.device.type == "cpu" and expected > timedelta(hours=3):
            self.print_to_log_file("For a shorter schedule, see `swinmamba plan --help`.")

    def perform_actual_validation(self, save_probabilities: bool = False) -> None:
        with one_line_errors():
            if self.device.type == "cpu":
                cpu.validate_without_workers(self, save_probabilities)
            else:
                super().perform_actual_validation(save_probabilities)
