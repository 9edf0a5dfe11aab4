"""The size of a pixel, with its unit and where it comes from."""

import math
from typing import Literal, NamedTuple

from nnunetv2_swinmamba.errors import InputError

# Vessels are magnified on a detector or a film. An aspect is a pixel's shape without its size.
Origin = Literal["option", "scan", "disc", "file", "magnification", "detector", "film", "aspect"]

_UNITS = {
    1e-6: "nm nanometer nanometre",
    1e-3: "um μm \\u00b5m micron micrometer micrometre",  # ImageJ escapes the µ
    1.0: "mm millimeter millimetre",
    10.0: "cm centimeter centimetre",
    1000.0: "m meter metre",
}
_MILLIMETRES_IN = {name: length for length, names in _UNITS.items() for name in names.split()}
_DIGITS_OF_FLOAT32 = 7


class Spacing(NamedTuple):
    """From one row to the next, and from one column to the next, in `unit`."""

    rows: float
    columns: float
    origin: Origin

    @property
    def unit(self) -> str:
        """Millimetres, or pixels of which the shorter side is 1."""
        return "px" if self.origin == "aspect" else "mm"

    @classmethod
    def given(cls, millimetres: float) -> "Spacing":
        """The user's square pixel. Raises InputError unless the size is positive."""
        if not 0 < millimetres < math.inf:
            raise InputError(f"A pixel's size is a positive number of millimetres, not {millimetres}.")
        return cls(millimetres, millimetres, "option")

    @classmethod
    def stated(cls, rows: float, columns: float, origin: Origin = "file") -> "Spacing | None":
        """What a file says, or None where it says nothing: programs write exactly 1 for unknown."""
        down = stated_length(rows)
        across = stated_length(columns)
        return cls(down, across, origin) if down and across and (down, across) != (1, 1) else None


def stated_length(length: float) -> float | None:
    """None unless it is positive. It is rounded, so that every format gives the same number."""
    return float(f"{length:.{_DIGITS_OF_FLOAT32}g}") if 0 < length < math.inf else None


def millimetres_in(unit: str) -> float:
    """NaN for any other unit. Inches are among those, since dots per inch are for printing."""
    return _MILLIMETRES_IN.get(unit.strip().casefold().removesuffix("s"), math.nan)
