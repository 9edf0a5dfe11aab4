from dataclasses import dataclass

from nnunetv2_swinmamba.errors import InputError

NNUNET_TILE_STEP = 0.5
_LEAST_TILE_STEP = 0.1


@dataclass(frozen=True)
class Options:
    """How to predict. `Options(0.5, True, False)` is what nnUNetv2_predict does."""

    # With a step, as a share of a tile's side, nnU-Net's sliding window takes the place of large tiles.
    tile_step: float | None = None
    mirror: bool = False  # average over the four mirror images, in the sliding window
    connect: bool = True  # join fragments and drop stray islands
    field_diameter: float | None = None  # in pixels, for crops that do not show the round field of view
    force: bool = False  # segment a picture even if it is of the wrong kind

    def __post_init__(self) -> None:
        if self.tile_step is not None and not _LEAST_TILE_STEP <= self.tile_step <= 1:
            raise InputError(f"The tile step must be from {_LEAST_TILE_STEP} to 1, not {self.tile_step}.")
