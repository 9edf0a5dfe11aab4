"""A trainer that counts its steps, so that it can stop and go on within an epoch."""

import time
from datetime import timedelta
from pathlib import Path

import numpy as np

from nnunetv2_swinmamba.training.guards.safe_trainer import SafeTrainer

SECONDS_BETWEEN_SAVES = 120
OVERFLOWS_TOLERATED = 20  # in a row, under float16, where the gradient scaler skips such steps
LEAST_LOSS_SCALE = 2**-10
_TIMED_STEPS = range(3, 13)  # the first steps compile
_LONG_ON_A_CPU = timedelta(hours=3)


class StepwiseTrainer(SafeTrainer):
    """Needs `optimise`, and a scheduler that counts `completed_steps`."""

    current_epoch: int
    num_iterations_per_epoch: int
    _overflows = 0

    def optimise(self, batch: dict) -> dict:
        """One step of the optimiser."""
        raise NotImplementedError

    def on_train_start(self) -> None:
        super().on_train_start()
        self._full_epoch = self.num_iterations_per_epoch
        self._last_save = time.monotonic()
        self._step_times: list[float] = []

    def on_train_epoch_start(self) -> None:
        steps_at_its_end = (self.current_epoch + 1) * self._full_epoch
        self.num_iterations_per_epoch = steps_at_its_end - self.lr_scheduler.completed_steps
        super().on_train_epoch_start()

    def train_step(self, batch: dict) -> dict:
        # Before the step, so that a resumed epoch always has one left.
        if time.monotonic() - self._last_save > SECONDS_BETWEEN_SAVES:
            self._save_within_epoch()
        result = self.optimise(batch)
        self.lr_scheduler.advance()
        self._overflows = 0 if np.isfinite(result["loss"]) else self._overflows + 1
        if self._overflows > (OVERFLOWS_TOLERATED if self.grad_scaler else 0):
            raise FloatingPointError("The loss is not finite.")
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
        if self.device.type == "cpu" and expected > _LONG_ON_A_CPU:
            self.print_to_log_file("For a shorter schedule, see `swinmamba plan --help`.")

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
        if self.grad_scaler and self.grad_scaler.get_scale() < LEAST_LOSS_SCALE:
            raise FloatingPointError("The gradients overflow float16 at every scale.")
        super().save_checkpoint(filename)
        self._last_save = time.monotonic()
