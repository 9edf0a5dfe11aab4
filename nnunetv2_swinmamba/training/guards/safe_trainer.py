"""nnU-Net's trainer, made safe against stale data, second starts and kills. It changes no recipe."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

from nnunetv2_swinmamba.errors import BackendError, InputError
from nnunetv2_swinmamba.files.atomic import scratch_folder, write_atomically
from nnunetv2_swinmamba.files.json_files import read_json
from nnunetv2_swinmamba.files.locks import locked
from nnunetv2_swinmamba.files.nnunet_folders import nnunet_root
from nnunetv2_swinmamba.models.loading import PLANS_FILE
from nnunetv2_swinmamba.ops.memory import keep_freed_memory
from nnunetv2_swinmamba.training import cpu
from nnunetv2_swinmamba.training.defaults import training_devices
from nnunetv2_swinmamba.training.guards import pretrained
from nnunetv2_swinmamba.training.guards.data import current_digests
from nnunetv2_swinmamba.training.guards.experiment import check_same_experiment, record_data
from nnunetv2_swinmamba.training.guards.folds import checked_fold

_DEFAULT_DEVICE = torch.device("cuda")


@contextmanager
def one_line_errors() -> Iterator[None]:
    """nnU-Net's commands catch nothing, so only an exit reaches the user without a traceback."""
    try:
        yield
    except (InputError, BackendError, FloatingPointError, OSError) as error:
        raise SystemExit(f"Error: {error}") from None


class SafeTrainer(nnUNetTrainer):
    """Subclasses say what is trained, in `describe` and `configure`."""

    output_folder_base: str
    oversample_foreground_percent: float

    def __init__(
        self,
        plans: dict,
        configuration: str,
        fold: int | str,
        dataset_json: dict,
        device: torch.device = _DEFAULT_DEVICE,
    ) -> None:
        model = f"{type(self).__name__}__{plans['plans_name']}__{configuration}"
        self._is_asked_to_continue = bool(plans.get("continue_training"))
        self._has_loaded_checkpoint = False
        with one_line_errors():  # all before nnU-Net writes anything
            self._preprocessed = nnunet_root("nnUNet_preprocessed") / plans["dataset_name"]
            self._results = nnunet_root("nnUNet_results") / plans["dataset_name"] / model
            begun = read_json(self._results / PLANS_FILE) if (self._results / PLANS_FILE).exists() else {}
            described = self.describe(
                _two_dimensional(plans, configuration), begun.get("configurations", {}).get(configuration)
            )
            plans = {**plans, "continue_training": self._is_asked_to_continue}
            plans["configurations"] = {configuration: described}
            _check_hardware(device, described["batch_size"])
            self._digests = current_digests(self._preprocessed, PlansManager(plans), configuration)
            self._cases = (
                None if fold == "all" else checked_fold(self._preprocessed, self._digests, int(fold))
            )
            check_same_experiment(self._results, self._preprocessed, self._digests, plans)
            super().__init__(plans, configuration, fold, dataset_json, device)
        self.save_every = 1
        if self.device.type == "cpu":
            cpu.limit_threads()
            keep_freed_memory()
        self.configure()

    def describe(self, planned: dict[str, Any], begun: dict[str, Any] | None) -> dict[str, Any]:
        """The configuration to train and to store, from the plans' and the one that the folder began with."""
        raise NotImplementedError

    def configure(self) -> None:
        """Set the attributes that nnU-Net's `__init__` has just given its own defaults."""
        raise NotImplementedError

    def do_split(self) -> tuple[list[str], list[str]]:
        """As nnU-Net's, but from the file as it was checked."""
        return (self._cases.train, self._cases.val) if self._cases else (sorted(self._digests),) * 2

    def initialize(self) -> None:
        with one_line_errors():
            weights = pretrained.weights_about_to_be_loaded()
            folder = Path(self.output_folder)
            if not any(folder.glob("checkpoint_*.pth")):
                if self._is_asked_to_continue:
                    pretrained.refuse_to_continue_from_scratch(folder)
                if weights and self.local_rank == 0:
                    with locked(folder):
                        pretrained.note_origin(folder, weights)
            self._starts_pretrained = weights is not None
            super().initialize()
            if weights:
                pretrained.check_weights_suit(weights, self.configuration_manager.configuration, self.network)
                if weights.classes is not None:
                    labels = self.label_manager.label_dict
                    classes = [name for name in labels if name not in ("background", "ignore")]
                    pretrained.load_in_place_of_nnunet(weights, classes)

    def _set_batch_size_and_oversample(self) -> None:
        """nnU-Net rounds the share to each rank's whole samples. A chance needs no rounding."""
        share = self.oversample_foreground_percent
        super()._set_batch_size_and_oversample()
        if self.probabilistic_oversampling:
            self.oversample_foreground_percent = share

    @contextmanager
    def _owning_the_fold(self) -> Iterator[None]:
        with one_line_errors(), locked(Path(self.output_folder)) if self.local_rank == 0 else nullcontext():
            yield

    def run_training(self) -> None:
        with self._owning_the_fold():
            try:
                super().run_training()
            except FloatingPointError as error:
                raise FloatingPointError(
                    f"Training stopped in epoch {self.current_epoch}. {error} Checkpoints are intact. "
                    "Check the images for NaN, or plan a new run with a lower --learning-rate."
                ) from error

    def get_dataloaders(self) -> tuple[Any, Any]:
        with cpu.without_augmentation_workers() if self.device.type == "cpu" else nullcontext():
            return super().get_dataloaders()

    def on_train_start(self) -> None:
        folder = Path(self.output_folder)
        if not self._has_loaded_checkpoint and any(folder.glob("checkpoint_*.pth")):
            raise InputError(
                f"{folder} already holds checkpoints. Add --c to continue that run or --val to validate it. "
                "To start anew, move or delete that folder."
            )
        if self.local_rank > 0:  # the results are rank 0's alone, which clears away any other's drafts
            with TemporaryDirectory() as unused:
                self._start_with_shared_files_in(unused)
            return
        with scratch_folder(folder) as scratch:
            self._start_with_shared_files_in(str(scratch))
            with locked(self._results, wait=True):
                check_same_experiment(
                    self._results, self._preprocessed, self._digests, self.plans_manager.plans
                )
                record_data(self._results, self._preprocessed, self._digests)
                for file in scratch.iterdir():
                    file.replace(self._results / file.name)
        if not (self._has_loaded_checkpoint or self._starts_pretrained):
            pretrained.note_origin(folder, None)
        self._save_debug_information()  # again, to name the real folder

    def _start_with_shared_files_in(self, folder: str) -> None:
        """nnU-Net rewrites what all folds share in place, where a kill or another fold finds it half done."""
        self.output_folder_base = folder
        try:
            super().on_train_start()
        finally:
            self.output_folder_base = str(self._results)

    def plot_network_architecture(self) -> None:
        """nnU-Net's plotter cannot trace the kernels."""

    def save_checkpoint(self, filename: str) -> None:
        if not all(parameter.isfinite().all() for parameter in self.network.parameters()):
            raise FloatingPointError("The weights are not finite.")
        content = io.BytesIO()  # torch would report a full disk as a fault of its own
        super().save_checkpoint(content)
        if content.tell():  # nnU-Net saves nothing on further GPUs, or with --disable_checkpointing
            write_atomically(Path(filename), content.getbuffer())

    def load_checkpoint(self, filename_or_checkpoint: Any) -> None:
        super().load_checkpoint(filename_or_checkpoint)
        self._has_loaded_checkpoint = True

    def perform_actual_validation(self, save_probabilities: bool = False) -> None:
        workers = cpu.without_process_pools() if self.device.type == "cpu" else nullcontext()
        with self._owning_the_fold(), workers:
            super().perform_actual_validation(save_probabilities)


def _two_dimensional(plans: dict, name: str) -> dict:
    if name not in plans["configurations"]:
        raise InputError(f"The plans have no configuration {name}. SWinMamba is a 2D network: use 2d.")
    configuration = PlansManager(plans).get_configuration(name).configuration
    if len(configuration["patch_size"]) != 2:
        raise InputError(f"SWinMamba is a 2D network and {name} is a 3D configuration. Use 2d.")
    return {key: value for key, value in configuration.items() if key != "inherits_from"}


def _check_hardware(device: torch.device, batch_size: int) -> None:
    if not torch.get_device_module(device).is_available():
        raise InputError(
            f"No {device.type.upper()} device is available. To train on the CPU, add -device cpu."
        )
    cards = training_devices()
    if batch_size < cards:
        raise InputError(
            f"A batch of {batch_size} cannot be shared among {cards} GPUs. "
            "Use fewer, or `swinmamba plan --batch-size`."
        )
