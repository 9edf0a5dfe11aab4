"""What a plans file says about a model and its training."""

import dataclasses
import json
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt
from pydantic.dataclasses import dataclass

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.json_files import parse_as
from nnunetv2_swinmamba.network.architecture import Architecture

# Keys of a configuration in a plans file. Users write the first; a trainer adds the second.
OVERRIDES_KEY, RECORD_KEY = "swinmamba_overrides", "swinmamba"
SCHEDULE_KEY = "swinmamba_schedule"  # in place of the record, for nnU-Net's own recipe
FORMAT_VERSION = 5
# The fields that each version added, with the values that all earlier versions trained with.
_ADDED_IN_VERSION: dict[int, dict[str, Any]] = {
    2: {"optimizer": "adamw", "output_norm": False},
    3: {
        "adam_epsilon": 1e-14,
        "gradient_limit": 12.0,
        "oversampling": 0.33,
        "background_prior": True,
        "cpu_bfloat16": False,
        "guiding": 0.0,
    },
    4: {"downscale": 1},
    5: {"body": "paper", "first_stride": 1},
}
NETWORK_CLASS = "nnunetv2_swinmamba.SWinMambaUNet"


@dataclass(frozen=True, config=ConfigDict(extra="forbid", allow_inf_nan=False))
class Settings(Architecture):
    """A new field needs a new format version, and `recorded_settings` must give older records its value."""

    # The paper's network also has a block at half resolution, and full inner widths. Those take most of its
    # time and have shown no gain.
    block_stages: tuple[int, ...] = (2, 3)
    expand: int | float = 0.25
    # "stock" is the one that nnU-Net planned, less any stages too deep for the patch. It ignores the
    # fields of `Architecture` that shape SWinMamba.
    network: Literal["swinmamba", "stock"] = "swinmamba"
    epochs: PositiveInt = 24
    iterations: PositiveInt | Literal["pass"] = 250  # per epoch; "pass" is one crop per training case
    validation_iterations: PositiveInt = 10  # batches behind each epoch's pseudo Dice
    patch_size: Annotated[int, Field(ge=32)] = 256  # in the image's pixels
    batch_size: PositiveInt = 1
    # Muon takes the hidden weight matrices, and leaves the rest to AdamW. It gets further on short schedules.
    optimizer: Literal["muon", "adamw"] = "muon"
    learning_rate: Annotated[float, Field(gt=0)] = 3e-3
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.03  # share of all steps; then it decays polynomially
    weight_decay: Annotated[float, Field(ge=0)] = 0.01  # not for biases, norms, A_log or D
    # The offsets' first gradients are far below Adam's usual 1e-8, which would hold them still.
    adam_epsilon: Annotated[float, Field(gt=0)] = 1e-14
    gradient_limit: Annotated[float, Field(ge=0)] = 12.0  # on the gradient's norm; 0 is no limit
    oversampling: Annotated[float, Field(ge=0, le=1)] = 0.33  # share of crops that are centred on a vessel
    background_prior: bool = True  # the untrained network already predicts mostly background
    cpu_bfloat16: bool = True  # mixed precision on CPUs that have the instructions
    # nnunet: nnU-Net's own.
    # upright: that without mirroring, and with turns of at most 15°.
    # geometric: only translation, rotation and flips.
    # photograph: nnU-Net's, with spots, changes of colour and light, and more shrinking.
    # varied: that with enlarging too, and lesions, blur, noise, shutters, lettering and JPEG.
    # angiogram: upright, with changes of light, and varied's blur, noise, shutters, lettering and JPEG.
    augmentation: Literal["nnunet", "upright", "geometric", "photograph", "varied", "angiogram"] = "nnunet"
    # The weight of a loss for missed centre line (Kirchhoff et al., ECCV 2024), beside cross-entropy and
    # Dice. It raises clDice on photographs, and lowers it on angiograms.
    skeleton_recall: Annotated[float, Field(ge=0)] = 0.0
    guiding: Annotated[float, Field(ge=0)] = 0.1  # weight of the term that leads strings along vessels
    seed: Annotated[NonNegativeInt, Field(lt=2**31)] = 0  # for the weights and, without workers, the crops

    @property
    def has_blocks(self) -> bool:
        return self.network == "swinmamba" and self.variant != "baseline"

    def steps_in_an_epoch(self, training_cases: int) -> int:
        return math.ceil(training_cases / self.batch_size) if self.iterations == "pass" else self.iterations

    def as_json(self) -> dict[str, Any]:
        return json.loads(json.dumps(dataclasses.asdict(self)))

    def network_arguments(self) -> dict[str, Any]:
        values = self.as_json()
        return {field.name: values[field.name] for field in dataclasses.fields(Architecture)}


def parse_settings(values: Mapping[str, Any]) -> Settings:
    names = [field.name for field in dataclasses.fields(Settings)]
    if unknown := sorted(set(values) - set(names)):
        raise InputError(f"Unknown setting {', '.join(unknown)}. The settings are {', '.join(names)}.")
    return parse_as(Settings, values, "Invalid settings")


class _Record(BaseModel):
    format_version: int
    settings: dict[str, Any]


def recorded_settings(configuration: Mapping[str, Any]) -> Settings:
    """The settings that a trainer wrote into this configuration."""
    record = parse_as(_Record, configuration.get(RECORD_KEY), f'"{RECORD_KEY}" in the plans')
    if record.format_version > FORMAT_VERSION:
        raise InputError("This model was trained by a newer nnunetv2-swinmamba. Upgrade the package.")
    implied = {
        field: value
        for version, added in _ADDED_IN_VERSION.items()
        if version > record.format_version
        for field, value in added.items()
    }
    return parse_settings(implied | record.settings)
