"""nnU-Net's trainer, made safe against restarts, kills and divergence."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from nnunetv2.training.nnUNetTrainer.nnUNetTrainer import nnUNetTrainer

from dataset_conversion.errors import InputError
from nnunetv2_swinmamba.ops.backends import BackendError
from nnunetv2_swinmamba.training.guards import SPLITS, check_no_checkpoints, check_same_experiment

SECONDS_BETWEEN_SAVES = 120
OVERFLOWS_TOLERATED = 20  # in a row, under float16, where the gradient scaler skips such steps


@contextmanager
def one_line_errors() -> Iterator[None]:
    """nnU-Net's commands catch nothing, so only an exit reaches the user without a traceback."""
    try:
        yield
    except (InputError, BackendError, FloatingPointError) as error:
        raise SystemExit(f"Error: {error}") from None


class GuardedTrainer(nnUNetTrainer):
    """Needs a scheduler that counts `completed_steps`."""

    output_folder_base: str
    current_epoch: int
    num_iterations_per_epoch: int
    _resumed = False
    _overflows = 0
    _last_save = 0.0

    def run_training(self) -> None:
        with one_line_errors():
            try:
                super().run_training()
            except FloatingPointError as error:
                raise FloatingPointError(
                    f"Training stopped in epoch {self.current_epoch}. {error} Checkpoints are intact. "
                    "Check the images for NaN, or plan a new run with a lower --learning-rate."
                ) from error

    def on_train_start(self) -> None:
        if not self._resumed:
            check_no_checkpoints(Path(self.output_folder))
        self.save_every = 1
        self._full_epoch = self.num_iterations_per_epoch
        # nnU-Net rewrites the files that all folds share in place, where a kill or a fold that starts at
        # the same moment would find them half-written.
        results, preprocessed = Path(self.output_folder_base), Path(self.preprocessed_dataset_folder_base)
        with TemporaryDirectory(dir=self.output_folder, prefix=".start") as staging:
            self.output_folder_base = staging
            try:
                super().on_train_start()
            finally:
                self.output_folder_base = str(results)
            if (preprocessed / SPLITS).exists():
                shutil.copyfile(preprocessed / SPLITS, Path(staging, SPLITS))
            check_same_experiment(results, preprocessed, self.plans_manager.plans, self.dataset_json)
            for file in Path(staging).iterdir():
                file.replace(results / file.name)
        self._save_debug_information()  # again, to name the real folder
        self._last_save = time.monotonic()

    def on_train_epoch_start(self) -> None:
        self.num_iterations_per_epoch = (
            self.current_epoch + 1
        ) * self._full_epoch - self.lr_scheduler.completed_steps
        super().on_train_epoch_start()

    def optimise(self, batch: dict) -> dict:
        return super().train_step(batch)

    def train_step(self, batch: dict) -> dict:
        # Before the step, so that a resumed epoch always has one left.
        if time.monotonic() - self._last_save > SECONDS_BETWEEN_SAVES:
            self._save_within_epoch()
        result = self.optimise(batch)
        self.lr_scheduler.advance()
        self._overflows = 0 if np.isfinite(result["loss"]) else self._overflows + 1
        if self._overflows > (OVERFLOWS_TOLERATED if self.grad_scaler else 0):
            raise FloatingPointError("The loss is not finite.")
        return result

    def _save_within_epoch(self) -> None:
        history = self.logger.get_checkpoint()
        self.logger.load_checkpoint({key: values[: self.current_epoch] for key, values in history.items()})
        self.current_epoch -= 1  # nnU-Net stores the epoch after the current one
        try:
            self.save_checkpoint(str(Path(self.output_folder, "checkpoint_latest.pth")))
        finally:
            self.current_epoch += 1
            self.logger.load_checkpoint(history)

    def save_checkpoint(self, filename: str) -> None:
        if not all(parameter.isfinite().all() for parameter in self.network.parameters()):
            raise FloatingPointError("The weights are not finite.")
        if self.grad_scaler and self.grad_scaler.get_scale() < 2**-10:
            raise FloatingPointError("The gradients overflow float16 at every scale.")
        partial = Path(self.output_folder, "checkpoint.partial")
        super().save_checkpoint(str(partial))
        if self.local_rank == 0 and not self.disable_checkpointing:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
            partial.replace(filename)
        self._last_save = time.monotonic()

    def load_checkpoint(self, filename_or_checkpoint: Any) -> None:
        with one_line_errors():
            super().load_checkpoint(filename_or_checkpoint)
        self._resumed = True
