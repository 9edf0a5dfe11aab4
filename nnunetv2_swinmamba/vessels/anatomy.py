"""What is known of an eye's picture, beside its vessels."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

# Each is a mask: a field of `Anatomy`, a folder of results, and the network that a model may hold for it.
Layer = Literal["artery_vein", "disc", "avascular_zone"]
ARTERY, VEIN, UNSURE = 1, 2, 3  # the last is also for a crossing, which is both


@dataclass(frozen=True)
class Anatomy:
    """The masks have the picture's size. None was not looked for, and an empty mask was not found.

    Attributes:
        artery_vein: uint8: ARTERY, VEIN or UNSURE on the vessels, and 0 beside them.
        disc: bool: the optic disc.
        fovea: Its centre's row and column.
        avascular_zone: bool: the foveal avascular zone of an OCT angiogram.
        gradable: bool: the part of a photograph's field that is lit well enough to show vessels.
    """

    artery_vein: np.ndarray | None = None
    disc: np.ndarray | None = None
    fovea: tuple[float, float] | None = None
    avascular_zone: np.ndarray | None = None
    gradable: np.ndarray | None = None
