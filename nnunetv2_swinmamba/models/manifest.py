"""All that differs between models but their weights, checked so that a stranger's files can name no code."""

from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
    StringConstraints,
    ValidationInfo,
    field_validator,
    model_validator,
)

from nnunetv2_swinmamba.files.json_files import parse_as
from nnunetv2_swinmamba.models.settings import NETWORK_CLASS
from nnunetv2_swinmamba.vessels.anatomy import Layer
from nnunetv2_swinmamba.vessels.connection import Limits
from nnunetv2_swinmamba.vessels.roles import Output, outputs_named

FORMAT_VERSION = 4
MANIFEST_FILE = "model.json"
LEAST_FIELD_DIAMETER = 100  # pixels
MOST_FIELD_DIAMETER = 5000
SCALE_FREE_NORMALISATIONS = {"ZScoreNormalization", "RescaleTo01Normalization"}
PLAIN_UNET = "dynamic_network_architectures.architectures.unet.PlainConvUNet"
Kind = Literal["fundus", "octa", "coronary"]
_Side = Annotated[float, Field(ge=LEAST_FIELD_DIAMETER, le=MOST_FIELD_DIAMETER, allow_inf_nan=False)]

# nnU-Net imports and calls whatever the plans name.
_KNOWN_NAMES = {
    NETWORK_CLASS,
    PLAIN_UNET,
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
    "None",
}


class PlannedArchitecture(BaseModel):
    network_class_name: str
    arch_kwargs: dict[str, Any]
    imported_arguments: list[str] = Field(alias="_kw_requires_import")


class Configuration(BaseModel):
    """The fields of a configuration in nnU-Net's plans that prediction depends on."""

    model_config = ConfigDict(extra="allow")

    patch_size: list[PositiveInt]
    spacing: list[float]
    normalization_schemes: list[str]
    use_mask_for_norm: list[bool]
    preprocessor_name: str
    resampling_fn_data: str
    resampling_fn_seg: str
    resampling_fn_probabilities: str
    architecture: PlannedArchitecture

    def named_code(self) -> list[str]:
        architecture = self.architecture
        return [
            self.preprocessor_name,
            self.resampling_fn_data,
            self.resampling_fn_seg,
            self.resampling_fn_probabilities,
            *self.normalization_schemes,
            architecture.network_class_name,
            *(str(architecture.arch_kwargs.get(name)) for name in architecture.imported_arguments),
        ]


class _Plans(BaseModel):
    configurations: dict[str, dict[str, Any]]
    transpose_forward: tuple[int, int, int]
    transpose_backward: tuple[int, int, int]
    intensities: dict[str, dict[str, float]] = Field(alias="foreground_intensity_properties_per_channel")
    label_manager: str | None = None


class _Dataset(BaseModel):
    channel_names: dict[str, str]
    labels: dict[str, int | list[int]]

    def classes(self) -> dict[int, str]:
        """In order. A region of several labels counts as -1."""
        numbers = {
            name: value if isinstance(value, int) else value[0] if len(value) == 1 else -1
            for name, value in self.labels.items()
            if name != "ignore"
        }
        return dict(sorted((number, name) for name, number in numbers.items()))


class Description(BaseModel):
    """What nnU-Net knows of the model. `plans` and `dataset` stay as nnU-Net wrote them."""

    model_config = ConfigDict(frozen=True)

    trainer: str
    configuration: str
    mirror_axes: list[int] | None
    plans: dict[str, Any]
    dataset: dict[str, Any]

    @model_validator(mode="after")
    def _is_usable_and_safe(self) -> Self:
        plans = _Plans.model_validate(self.plans)
        labels = list(_Dataset.model_validate(self.dataset).classes())
        if self.configuration not in plans.configurations:
            raise ValueError(f"its plans have no configuration {self.configuration}")
        if len(self.planned.patch_size) != 2 or plans.transpose_forward[0] != 0:
            raise ValueError("it was trained on volumes, not pictures. Use nnUNetv2_predict")
        names = [str(plans.label_manager), *self.planned.named_code()]
        if unknown := [name for name in names if name not in _KNOWN_NAMES]:
            raise ValueError(
                f"its plans name code that is not run from here: {', '.join(unknown)}. "
                "If you trust the model, use nnUNetv2_predict"
            )
        if labels != list(range(max(2, len(labels)))):
            raise ValueError("its labels are regions, or not the numbers from 0 on. Use nnUNetv2_predict")
        if self.channels not in (1, 3):
            raise ValueError(
                f"it takes {self.channels} channels, and pictures have 1 or 3. Use nnUNetv2_predict"
            )
        per_channel = self.planned.normalization_schemes, self.planned.use_mask_for_norm
        described = {str(channel) for channel in range(self.channels)} <= plans.intensities.keys()
        if not described or any(len(values) != self.channels for values in per_channel):
            raise ValueError(f"its plans do not say how to normalise {self.channels} channels")
        return self

    @cached_property
    def planned(self) -> Configuration:
        configuration = self.plans["configurations"][self.configuration]
        if "inherits_from" in configuration or "architecture" not in configuration:
            # Never in the plans that our trainers store, which spares their users a second of imports.
            from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

            try:
                configuration = PlansManager(self.plans).get_configuration(self.configuration).configuration
            except (KeyError, RuntimeError) as error:
                raise ValueError(f"its plans are incomplete: {error!r}") from error
        return Configuration.model_validate(configuration)

    @property
    def channels(self) -> int:
        return len(self.dataset["channel_names"])

    @cached_property
    def classes(self) -> list[str]:
        """The names of the labels from 1 on."""
        return list(_Dataset.model_validate(self.dataset).classes().values())[1:]


class Modality(BaseModel):
    """What a model knows of its kind of picture. Lengths are in the pixels that the network sees."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    kind: Kind | None  # other kinds are refused; None accepts all
    # Without a round field, the picture is first tried at this side (of a square of the same area).
    side: _Side
    thickness: PositiveFloat  # of the usual mask: see `inference.scaling.thickness_of`
    # At a right scale, a mask may be this many times thicker or thinner.
    tolerance: Annotated[float, Field(gt=1)]
    # Below these, a result is doubtful.
    least_density: PositiveFloat
    least_sharpness: PositiveFloat
    least_confidence: NonNegativeFloat


class Manifest(BaseModel):
    """The content of an exported model's model.json. A results folder implies one."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    format_version: int = FORMAT_VERSION
    folds: Annotated[list[Annotated[str, StringConstraints(pattern=r"^[\w .-]+$")]], Field(min_length=1)]
    # In pixels, of the round field of view in the training images. Without it, images keep their size.
    field_diameter: _Side | None = None
    # With it, the picture is found within its surround, scaled and checked.
    modality: Modality | None = None
    connection: Limits = Limits()
    description: Description
    # One for each class, in order. Without them, as before version 4, each class is a tree of vessels.
    outputs: list[Output] = Field([], validate_default=True)
    # For each, a folder of that name holds one more exported model, which works at its own scale.
    layers: list[Layer] = []

    @model_validator(mode="before")
    @classmethod
    def _is_of_a_known_version(cls, content: Any) -> Any:
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise ValueError("it was exported by a newer nnunetv2-swinmamba. Upgrade the package")
        return content

    @field_validator("outputs")
    @classmethod
    def _are_the_classes(cls, outputs: list[Output], info: ValidationInfo) -> list[Output]:
        if "description" not in info.data:  # which has a fault of its own
            return outputs
        classes = info.data["description"].classes
        if outputs and [output.name for output in outputs] != classes:
            raise ValueError(f"must be the classes {', '.join(classes)}, in this order")
        return outputs or outputs_named(classes)

    @property
    def regions(self) -> list[str]:
        return [output.name for output in self.outputs if output.role == "region"]

    def changed(self, **fields: Any) -> "Manifest":
        """A checked copy. Raises InputError."""
        return parse_as(Manifest, dict(self) | fields)
