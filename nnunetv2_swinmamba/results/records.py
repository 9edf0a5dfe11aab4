"""What is known of each input. It lies beside the masks, since editors drop what is hidden within them."""

import base64
import hashlib
import json
import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import numpy as np
from PIL import Image
from pydantic import AfterValidator, BaseModel
from scipy import ndimage

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.geometry import Geometry
from nnunetv2_swinmamba.files.json_files import read_json_as, write_json
from nnunetv2_swinmamba.files.polygons import polygon_mask
from nnunetv2_swinmamba.files.spacing import Spacing
from nnunetv2_swinmamba.files.stacks import ENDINGS
from nnunetv2_swinmamba.vessels.anatomy import Layer
from nnunetv2_swinmamba.vessels.roles import Output

RECORDS = "records"
MASKS = "masks"
ANATOMY: tuple[str, ...] = get_args(Layer)
# Two files show the vessels. Only a copy from before any edit tells in which of them a pixel was changed.
UNEDITED = RECORDS
LAYERS = (*ANATOMY, UNEDITED)
# What may be made of a frame beside its mask, and where it goes.
PRODUCTS = {
    "overlay": "overlays/{}.jpg",
    "full_overlay": "overlays/{}.png",
    "preview": "previews/{}.jpg",
    "probabilities": "probabilities/{}.png",
    "windows": "windows/{}.png",
    "centre_lines": "centre_lines/{}.png",
    "graph": "graphs/{}.geojson",
    "rows": "measurements/{}.json.gz",
}
MEASURED = ("centre_lines", "graph", "rows")
Overlays = Literal["none", "small", "full"]
# By how much of the image they show.
OVERLAYS: dict[Overlays, str] = {"none": "preview", "small": "overlay", "full": "full_overlay"}
_RUN_DIGITS = 8
_GRADABLE_SIDE = 256  # cells, which keeps a record small


def _within_its_folder(name: str) -> str:
    if Path(f"{name}.png").name != f"{name}.png":
        raise ValueError("is no file's name")
    return name


_Name = Annotated[str, AfterValidator(_within_its_folder)]


class ModelFacts(BaseModel):
    source: str
    trainer: str
    folds: list[str]
    sha256: str


class Run(BaseModel):
    """A model with its settings."""

    model: ModelFacts
    settings: dict[str, Any]
    device: str
    backend: str
    versions: dict[str, str]

    @property
    def identity(self) -> str:
        """Equal for runs that give the same masks in one release."""
        return json.dumps([self.model.sha256, self.settings])

    @property
    def release(self) -> str:
        return self.versions["nnunetv2-swinmamba"]

    def short_name(self, release: str) -> str:
        return "run-" + hashlib.sha256(f"{self.identity}{release}".encode()).hexdigest()[:_RUN_DIGITS]

    def digest_of(self, image: np.ndarray) -> str:
        """Of an image as this run's input. It is the same in every release."""
        digest = hashlib.sha256(f"{self.identity}{image.shape}".encode())
        digest.update(np.ascontiguousarray(image).data)
        return digest.hexdigest()


class Frame(BaseModel):
    """One picture, or one frame of a run. What is not known is empty."""

    name: _Name
    shape: tuple[int, int]
    release: str = ""
    image_digest: str = ""
    predicted_digest: str = ""  # of the mask's pixels, as the model gave them
    mask_digest: str = ""  # and as they were last read
    layers: dict[str, str] = {}  # likewise for each that it should have, as the model gave them
    layer_digests: dict[str, str] = {}  # and for each that was there
    fovea: tuple[float, float] | None = None
    ungradable: str | None = None  # coarse cells within the field, as `packed` gives them
    outline: list[tuple[float, float]] | None = None  # of the field, in x and y; empty if there is none
    rim: float = 0.0  # pixels within the outline that are never marked
    added: str = ""  # the connection step's pixels, as `packed` gives them
    scale: float | None = None
    confidence: float | None = None
    doubts: list[str] = []
    vessel_share: float = 0.0
    measured_digest: str = ""  # of all that the next three follow from
    measurements: list[dict[str, Any]] = []  # a row for each output
    unmeasurable: str = ""  # the cause
    outside_the_field: int = 0  # marked pixels
    products: list[str] = []

    @property
    def is_edited(self) -> bool:
        is_as_made = self.mask_digest == self.predicted_digest
        return bool(self.release) and not (is_as_made and self.layer_digests.items() <= self.layers.items())

    def shows(self, image: np.ndarray, digest: str) -> bool:
        """Whether it was made from this image. An old mask that lost its digest has only its size."""
        return self.shape == image.shape[:2] and self.image_digest in ("", digest)

    def path_of(self, product: str) -> str:
        """Of a product or a layer."""
        return f"{product}/{self.name}.png" if product in LAYERS else PRODUCTS[product].format(self.name)

    def field_mask(self) -> np.ndarray | None:
        return polygon_mask(np.array(self.outline), self.shape, self.rim) if self.outline else None

    def added_within(self, labels: np.ndarray) -> np.ndarray | None:
        """Without those that were erased since."""
        return _unpacked(self.added, self.shape) & (labels > 0) if self.added else None

    def keep_gradable(self, gradable: np.ndarray) -> None:
        """The outline has the field's edge, so the cells need only hold what is left out within it."""
        left_out = ~_resized(gradable, self._cells)
        if (field := self.field_mask()) is not None:
            is_inside = _resized(field, self._cells)
            # A cell on the edge goes with its neighbours within.
            left_out = ndimage.binary_dilation(left_out & is_inside, iterations=2, mask=~is_inside)
        self.ungradable = packed(left_out)

    def gradable_mask(self) -> np.ndarray | None:
        """It says nothing of what lies beyond the field."""
        if self.ungradable is None:
            return None
        return _resized(~_unpacked(self.ungradable, self._cells), self.shape)

    @property
    def _cells(self) -> tuple[int, int]:
        return min(self.shape[0], _GRADABLE_SIDE), min(self.shape[1], _GRADABLE_SIDE)


def _resized(mask: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    picture = Image.fromarray(mask.view(np.uint8))
    return np.asarray(picture.resize(shape[::-1], Image.Resampling.NEAREST)).view(bool)


def _unpacked(text: str, shape: tuple[int, int]) -> np.ndarray:
    bits = zlib.decompressobj().decompress(base64.b64decode(text), math.prod(shape)) or b"\0"
    return np.unpackbits(np.frombuffer(bits, np.uint8), count=math.prod(shape)).reshape(shape).view(bool)


def packed(mask: np.ndarray) -> str:
    return base64.b64encode(zlib.compress(np.packbits(mask).tobytes())).decode() if mask.any() else ""


class Failure(BaseModel):
    source: str
    status: Literal["failed", "refused"]
    cause: str


class Record(BaseModel):
    """One input. Until its turn comes, it has neither frames nor a failure."""

    format_version: Literal[1] = 1
    command: Literal["predict", "measure"] = "predict"
    name: _Name = ""
    source: str = ""
    run: Run | None = None
    outputs: list[Output] = [Output("vessel")]
    spacing: Spacing | None = None
    is_sized_by_disc: bool = False  # each frame by its own, in place of the spacing
    grid: Geometry | None = None  # the source's, as the masks were written
    overlays: Overlays | None = None
    is_measured: bool = False
    file_digests: dict[str, str] = {}  # of the masks' bytes, which spares decoding those that nobody saved
    frames: list[Frame] = []
    failure: Failure | None = None  # of the last attempt, which left the frames as they were

    @property
    def path(self) -> str:
        return f"{RECORDS}/{self.name}.json"

    @property
    def classes(self) -> list[str]:
        return [output.name for output in self.outputs]

    @property
    def file_format(self) -> str:
        return self.run.settings.get("format", "png") if self.run else "png"

    def mask_of(self, frame: Frame) -> str:
        if self.file_format == "png":
            return f"{MASKS}/{frame.name}.png"
        return f"{MASKS}/{self.name}{ENDINGS[self.file_format]}"

    def masks(self) -> list[str]:
        return list(dict.fromkeys(map(self.mask_of, self.frames))) if self.command == "predict" else []

    def editable(self) -> list[str]:
        """Its masks and their layers, which only --overwrite replaces."""
        layers = [frame.path_of(layer) for frame in self.frames for layer in frame.layers]
        return self.masks() + layers if self.command == "predict" else []

    def editable_in(self, folder: Path) -> list[Path]:
        """Those that are still there."""
        return [folder / file for file in self.editable() if (folder / file).exists()]

    def files(self) -> set[str]:
        """All that it owns in its folder, but for itself. No other file is ever replaced or removed."""
        return {*self.editable(), *(frame.path_of(each) for frame in self.frames for each in frame.products)}


def read_record(path: Path) -> Record:
    """Raises InputError if the file is no record of this release or an earlier one."""
    try:
        return read_json_as(path, Record).model_copy(update={"name": path.stem})
    except InputError as error:
        raise InputError(f"{error}. It is damaged, or no record of ours, or a newer release's.") from None


def read_records(folder: Path) -> Iterator[Record]:
    """One at a time, since a cohort's would not fit in memory."""
    files = sorted((folder / RECORDS).glob("*.json"))
    return (read_record(file) for file in files if not file.name.startswith("._"))  # those are macOS's


def write_record(folder: Path, record: Record) -> None:
    write_json(folder / record.path, record.model_dump())
