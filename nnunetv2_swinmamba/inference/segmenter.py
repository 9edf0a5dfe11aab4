"""From an array to a mask, through nnU-Net's own preprocessing and sliding window."""

import io
import os
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from typing import Any, NamedTuple

import numpy as np
import torch
from nnunetv2.inference.export_prediction import convert_predicted_logits_to_segmentation_with_correct_shape
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.preprocessing.preprocessors.default_preprocessor import DefaultPreprocessor
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from torch import Tensor, nn

from dataset_conversion.errors import InputError
from dataset_conversion.images import canonical_image, to_channels
from nnunetv2_swinmamba.inference.connectivity import Limits, connect_vessels
from nnunetv2_swinmamba.inference.description import SCALE_FREE_NORMALISATIONS
from nnunetv2_swinmamba.inference.devices import choose_device
from nnunetv2_swinmamba.inference.field_of_view import find_field, whole_frame
from nnunetv2_swinmamba.inference.model import Model, load_model
from nnunetv2_swinmamba.inference.options import Options
from nnunetv2_swinmamba.inference.view import View


class Segmentation(NamedTuple):
    mask: np.ndarray  # bool (H, W)
    probabilities: np.ndarray  # float32 (H, W), the network's own


class Segmenter:
    """`Segmenter.load(model)(image)` gives the boolean vessel mask of an (H, W) or (H, W, channels) array."""

    def __init__(self, model: Model, device: torch.device, options: Options, progress: bool = False) -> None:
        if options.field_diameter is not None and model.field_diameter is None:
            raise InputError("This model takes images at their own size, so it needs no field diameter.")
        self.model, self.device, self.options = model, device, options
        self.plans = PlansManager(model.description.plans)
        self.configuration = self.plans.get_configuration(model.description.configuration)
        self._predictors = [self._predictor(network, progress) for network in model.networks.values()]

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str],
        *,
        folds: Sequence[int | str] | None = None,
        device: str | torch.device | None = None,
        progress: bool = False,
        **options: Any,
    ) -> "Segmenter":
        """`options` are `tile_step`, `mirror`, `connect` and `field_diameter`."""
        chosen_device, chosen_options = choose_device(device), Options(**options)
        return cls(load_model(model, folds), chosen_device, chosen_options, progress)

    def _predictor(self, network: nn.Module, progress: bool) -> nnUNetPredictor:
        with redirect_stdout(io.StringIO()):  # a remark on an option that we do not offer
            predictor = nnUNetPredictor(
                self.options.tile_step,
                use_mirroring=self.options.mirror,
                device=self.device,
                allow_tqdm=progress,
            )
        description = self.model.description
        predictor.manual_initialization(
            network, self.plans, self.configuration, None, description.dataset, description.trainer,
            description.mirror_axes,
        )  # fmt: skip
        return predictor

    def __call__(self, image: np.ndarray) -> np.ndarray:
        return self.segment(image).mask

    def view(self, image: np.ndarray) -> View | None:
        """How a model for fundus photographs looks at this canonical image. Other models take it as it is."""
        if self.model.field_diameter is None:
            return None
        given = self.options.field_diameter
        field = find_field(image) if given is None else whole_frame(image, given)
        return View(field, image.shape, self.model.field_diameter)

    def preprocess(self, image: np.ndarray) -> tuple[Tensor, dict[str, Any]]:
        """The network's input (channels, 1, H', W'), and nnU-Net's record of how it was cropped."""
        channels = to_channels(canonical_image(image), self.model.description.channels)
        if (
            channels.dtype != np.uint8
            and set(self.configuration.normalization_schemes) - SCALE_FREE_NORMALISATIONS
        ):
            raise InputError(
                "the model needs absolute intensities, and the image is not 8-bit. Use nnUNetv2_predict"
            )
        spacing = [999, *self.configuration.spacing]  # pictures state none, so take them at the model's
        data, _, properties = DefaultPreprocessor(verbose=False).run_case_npy(
            channels[:, None], None, {"spacing": [spacing[axis] for axis in self.plans.transpose_backward]},
            self.plans, self.configuration, self.model.description.dataset,
        )  # fmt: skip
        return torch.from_numpy(data), properties

    def segment(self, image: np.ndarray) -> Segmentation:
        image = canonical_image(image)
        if view := self.view(image):
            probabilities = view.back(self._run_network(view.of(image)).probabilities)
            result, limits = Segmentation(probabilities > 0.5, probabilities), Limits().scaled(1 / view.zoom)
        else:
            result, limits = self._run_network(image), Limits()
        return result._replace(mask=connect_vessels(*result, limits)) if self.options.connect else result

    @torch.inference_mode()
    def _run_network(self, image: np.ndarray) -> Segmentation:
        data, properties = self.preprocess(image)
        with torch.cuda.device(self.device) if self.device.type == "cuda" else nullcontext():
            folds = (
                predictor.predict_sliding_window_return_logits(data).cpu() for predictor in self._predictors
            )
            logits = sum(folds) / len(self._predictors)
        labels, probabilities = convert_predicted_logits_to_segmentation_with_correct_shape(
            logits, self.plans, self.configuration, self._predictors[0].label_manager, properties,
            return_probabilities=True, num_threads_torch=torch.get_num_threads(),
        )  # fmt: skip
        return Segmentation(labels[0] > 0, probabilities[-1, 0].astype(np.float32))
