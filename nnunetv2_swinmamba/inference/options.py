from dataclasses import dataclass

from nnunetv2_swinmamba.errors import InputError


@dataclass(frozen=True)
class Options:
    """How to predict. `Options(0.5, True, False)` is what nnUNetv2_predict does."""

    tile_step: float = 0.5  # between tiles, as a share of their side
    mirror: bool = False  # average over the four mirror images
    connect: bool = True  # join fragments and drop stray islands
    field_diameter: float | None = None  # in pixels, for crops that do not show the round field of view

    def __post_init__(self) -> None:
        if not 0.1 <= self.tile_step <= 1:
            raise InputError(f"The tile step must be from 0.1 to 1, not {self.tile_step}.")
