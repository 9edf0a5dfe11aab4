"""`--pixel-size` and `--scan-size`: one size for all images, a table with one for each, or their discs."""

import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.geometry import Geometry
from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.files.tables import decimal_number, is_table, read_by_image
from nnunetv2_swinmamba.results.records import Record
from nnunetv2_swinmamba.vessels.features.retina import disc_of

BY_DISC = "disc"
_DISC_DIAMETER = 1.8  # millimetres
_WIDEST_SCAN = 30  # millimetres. More is in another unit.
_NEARLY_SQUARE = 0.01


class PixelSizes:
    def __init__(self, option: str | None, scan_size: float | None, sources: Iterable[Path]) -> None:
        """Raises InputError if the options give no size, or two."""
        if scan_size is not None and option is not None:
            raise InputError("--scan-size sets the pixel size, so it cannot go with --pixel-size.")
        if scan_size is not None and not 0 < scan_size <= _WIDEST_SCAN:
            raise InputError(f"--scan-size is a side in millimetres, such as 3 or 6, not {scan_size:g}.")
        self._option = option
        self._scan_size = scan_size
        self._table = None
        self._for_all = None
        if option is not None and is_table(option):
            self._table = read_by_image(Path(option), ["pixel_size", "pixel_size_mm"], _millimetres)
        elif option not in (None, BY_DISC):
            self._for_all = _millimetres(option)
        self._namesakes = Counter(source.name for source in sources)

    def apply(self, record: Record, grid: Geometry, *known_as: tuple[Path, str]) -> None:
        """Give the record the user's size, if any. An image is known by its paths and its results' names.

        Raises:
            InputError: The table does not list the image, or it is no square scan.
        """
        if self._scan_size:
            record.spacing = _spacing_of_scan(grid, self._scan_size)
        elif self._option:
            record.spacing = grid.with_pixel_size(self._size_of(known_as)).spacing
        else:
            return
        record.is_sized_by_disc = self._option == BY_DISC

    def _size_of(self, known_as: tuple[tuple[Path, str], ...]) -> float | None:
        if self._table is None:
            return self._for_all
        for path, name in known_as:
            with_folders = [Path(*path.parts[start:]).as_posix() for start in range(len(path.parts) - 1)]
            # Two patients' OD.png may be from two cameras.
            alone = [path.name] if self._namesakes[path.name] <= 1 else []
            if size := self._table.get(*with_folders, name, *alone):
                return size
        raise InputError(f"{self._option} gives no pixel_size for {known_as[0][1]}")


def spacing_of(record: Record, disc: np.ndarray | None, field: np.ndarray | None) -> Spacing | None:
    """For the frame with this disc. Raises InputError rather than let pixels stand among millimetres."""
    if not record.is_sized_by_disc:
        return record.spacing
    if disc is None or not (found := disc_of(disc, field)):
        raise InputError("has no whole disc to take the pixel size from")
    rows, columns = record.spacing[:2] if record.spacing else (1, 1)
    scale = _DISC_DIAMETER / found.diameter / math.sqrt(rows * columns)
    return Spacing(rows * scale, columns * scale, "disc")


def _spacing_of_scan(grid: Geometry, side: float) -> Spacing:
    _, rows, columns = grid.shape
    spacing = grid.with_pixel_size(side / columns).spacing
    if not (spacing and math.isclose(rows * spacing.rows, side, rel_tol=_NEARLY_SQUARE)):
        raise InputError(f"is {grid.size}, but --scan-size is a square's side. Crop it, or give --pixel-size")
    return spacing._replace(origin="scan")


def _millimetres(text: str) -> float:
    return Spacing.given(decimal_number(text)).rows
