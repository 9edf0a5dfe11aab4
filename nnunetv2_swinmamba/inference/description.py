"""What a model is apart from its weights, checked so that a stranger's files can name no code to run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
from nnunetv2.utilities.plans_handling.plans_handler import PlansManager
from torch import Tensor, nn

from dataset_conversion.errors import InputError
from nnunetv2_swinmamba.network.finite import refuse_non_finite_predictions
from nnunetv2_swinmamba.network.local_contrast import local_contrast
from nnunetv2_swinmamba.network.unet import SWinMambaUNet
from nnunetv2_swinmamba.settings import NETWORK_CLASS, RECORD_KEY, recorded_settings

SCALE_FREE_NORMALISATIONS = {"ZScoreNormalization", "RescaleTo01Normalization"}

# nnU-Net imports and calls whatever these fields name.
_KNOWN_NAMES = {
    NETWORK_CLASS,
    "dynamic_network_architectures.architectures.unet.PlainConvUNet",
    "dynamic_network_architectures.architectures.unet.ResidualEncoderUNet",
    "torch.nn.modules.conv.Conv2d",
    "torch.nn.modules.instancenorm.InstanceNorm2d",
    "torch.nn.modules.batchnorm.BatchNorm2d",
    "torch.nn.LeakyReLU",
    "LabelManager",
    "DefaultPreprocessor",
    "resample_data_or_seg_to_shape",
    "CTNormalization",
    "NoNormalization",
    "RGBTo01Normalization",
    *SCALE_FREE_NORMALISATIONS,
    None,
}
_NAMING_FIELDS = (
    "preprocessor_name",
    "resampling_fn_data",
    "resampling_fn_seg",
    "resampling_fn_probabilities",
)


@dataclass(frozen=True)
class Description:
    trainer: str
    configuration: str
    mirror_axes: list[int] | None
    plans: dict[str, Any]
    dataset: dict[str, Any]

    def __post_init__(self) -> None:
        configuration = self.planned()
        if len(configuration["patch_size"]) != 2 or self.plans["transpose_forward"][0] != 0:
            raise InputError("it was trained on volumes, not pictures. Use nnUNetv2_predict")
        architecture = configuration["architecture"]
        names = [
            self.plans.get("label_manager"),
            *(configuration[field] for field in _NAMING_FIELDS),
            *configuration["normalization_schemes"],
            architecture["network_class_name"],
            *(architecture["arch_kwargs"][field] for field in architecture["_kw_requires_import"]),
        ]
        if unknown := [str(name) for name in names if name not in _KNOWN_NAMES]:
            raise InputError(
                f"its plans name code that is not run from here: {', '.join(unknown)}. "
                "If you trust the model, use nnUNetv2_predict"
            )
        if PlansManager(self.plans).get_label_manager(self.dataset).all_labels != [0, 1]:
            raise InputError("it has several classes. Use nnUNetv2_predict")
        if self.channels not in (1, 3):
            raise InputError(
                f"it takes {self.channels} channels, and pictures have 1 or 3. Use nnUNetv2_predict"
            )

    def planned(self) -> dict[str, Any]:
        return PlansManager(self.plans).get_configuration(self.configuration).configuration

    @property
    def channels(self) -> int:
        return len(self.dataset["channel_names"])

    def build_network(self) -> nn.Module:
        outputs = PlansManager(self.plans).get_label_manager(self.dataset).num_segmentation_heads
        return build_network(self.planned(), self.channels, outputs).eval()


def build_network(configuration: Mapping[str, Any], inputs: int, outputs: int) -> nn.Module:
    """The network that a configuration of a plans file describes, with one output."""
    architecture = configuration["architecture"]
    network: nn.Module
    if architecture["network_class_name"] == NETWORK_CLASS:
        network = SWinMambaUNet(inputs, outputs, **recorded_settings(configuration).network_arguments())
    else:
        stock = get_network_from_plans(
            architecture["network_class_name"], architecture["arch_kwargs"],
            architecture["_kw_requires_import"], inputs, outputs, deep_supervision=False,
        )  # fmt: skip
        # Several GPUs would wait for the gradients of the heads for deep supervision.
        stock.decoder.seg_layers[:-1].requires_grad_(False)
        network = stock
    if RECORD_KEY in configuration and recorded_settings(configuration).local_contrast:
        network.register_forward_pre_hook(_with_local_contrast)
    return refuse_non_finite_predictions(network)


def _with_local_contrast(network: nn.Module, inputs: tuple[Tensor]) -> Tensor:
    return local_contrast(*inputs)
