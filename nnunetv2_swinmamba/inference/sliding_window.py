"""nnU-Net's own sliding window over tiles of the training crops' size."""

import io
from collections.abc import Iterable
from contextlib import redirect_stdout

import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from torch import Tensor, nn

from nnunetv2_swinmamba.models.manifest import Description


class SlidingWindow:
    def __init__(
        self,
        networks: Iterable[nn.Module],
        description: Description,
        device: torch.device,
        tile_step: float,
        mirror: bool,
        progress: bool,
    ) -> None:
        plans = PlansManager(description.plans)
        self._predictors = []
        for network in networks:
            with redirect_stdout(io.StringIO()):  # a remark on an option that we do not offer
                predictor = nnUNetPredictor(
                    tile_step, use_mirroring=mirror, device=device, allow_tqdm=progress
                )
            predictor.manual_initialization(
                network, plans, plans.get_configuration(description.configuration), None,
                description.dataset, description.trainer, description.mirror_axes,
            )  # fmt: skip
            self._predictors.append(predictor)

    def log_odds(self, image: Tensor) -> Tensor:
        """(channels, H, W) -> (classes, H, W). As in nnU-Net, folds are averaged in half precision."""
        folds = [each.predict_sliding_window_return_logits(image[:, None]).cpu() for each in self._predictors]
        logits = (sum(folds[1:], folds[0]) / len(folds))[:, 0].float()
        return logits[1:] - logits[0]
