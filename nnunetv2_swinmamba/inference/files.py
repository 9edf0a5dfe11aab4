"""Segmenting files into an output folder, where nothing is overwritten unasked.

Every picture we write carries a digest of its image, model and options. That tells a finished result
from another image's of the same name, and both from a file of the user's.
"""

import dataclasses
import hashlib
import json
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile, PngInfo
from tqdm import tqdm

from dataset_conversion.discovery import frame_name, images_in, output_names
from dataset_conversion.errors import InputError, raise_all
from dataset_conversion.images import count_frames, read_frames
from nnunetv2_swinmamba.inference.pictures import draw_windows, first_tokenizer, overlay
from nnunetv2_swinmamba.inference.segmenter import Segmenter
from nnunetv2_swinmamba.ops.backends import backend_for

RECORD = "prediction.json"
KINDS = ("overlays", "probabilities", "windows", "masks")
_STAMP = "swinmamba"


def predict_files(
    segmenter: Segmenter,
    inputs: Sequence[Path],
    output: Path,
    extras: Collection[str] = (),
    overwrite: bool = False,
) -> int:
    """Returns the number of masks. Bad files are named once the others are done.

    `extras` may hold "probabilities" and "windows".
    """
    if "windows" in extras:
        first_tokenizer(segmenter)
    folders = [(output / kind).resolve() for kind in KINDS]
    with ExitStack() as stack:
        names = output_names(stack.enter_context(images_in(inputs, exclude=folders)))
        raise_all(
            "These inputs lie where the results go. Choose another output folder:",
            [str(path) for path in names if path.resolve().parent in folders],
        )
        writer = _Writer(segmenter, output, {"masks", "overlays", *extras}, overwrite)
        stack.callback(writer.save_record)
        problems, masks = [], 0
        for path, name in tqdm(names.items(), desc="Segmenting", unit="file"):
            try:
                count = count_frames(path)
                for index, image in enumerate(read_frames(path)):
                    writer.write(image, frame_name(name, index, count), path)
                    masks += 1
            except (InputError, FloatingPointError, OSError) as error:
                problems.append(str(error) if str(path) in str(error) else f"{path}: {error}")
        raise_all(f"{masks} masks are in {output / 'masks'}, but these files failed:", problems)
    return masks


def _stamp_of(path: Path) -> str | None:
    try:
        with PngImageFile(path) as picture:
            return picture.info.get(_STAMP)
    except SyntaxError:  # Pillow's word for another format
        return None


class _Writer:
    def __init__(self, segmenter: Segmenter, output: Path, kinds: set[str], overwrite: bool) -> None:
        self.segmenter, self.output, self.kinds, self.overwrite = segmenter, output, kinds, overwrite
        model, options = segmenter.model, dataclasses.asdict(segmenter.options)
        self.record: dict[str, Any] = {
            "model": {
                "source": str(model.source),
                "trainer": model.description.trainer,
                "folds": list(model.networks),
                "sha256": model.digest(),
            },
            "settings": {name: value for name, value in options.items() if value is not None},
            "device": str(segmenter.device),
            "backend": backend_for(segmenter.device).name,
            "versions": {
                name: version(name) for name in ("nnunetv2-swinmamba", "nnunetv2", "torch", "numpy")
            },
            "masks": {},
        }
        if (output / RECORD).exists():
            self._continue_record()
        self.save_record()

    @staticmethod
    def _identity(record: dict[str, Any]) -> str:
        return json.dumps([record["model"]["sha256"], record["settings"]])

    def _continue_record(self) -> None:
        try:
            earlier = json.loads((self.output / RECORD).read_bytes())
            same, masks = self._identity(earlier) == self._identity(self.record), dict(earlier["masks"])
        except (ValueError, KeyError, TypeError):
            raise InputError(
                f"{self.output / RECORD} is not a record of ours. Choose another output folder."
            ) from None
        if same:
            self.record["masks"] = masks
        elif not self.overwrite and any((self.output / "masks").glob("*.png")):
            raise InputError(
                f"{self.output} holds results of another model or other settings. "
                "Choose another output folder, or pass --overwrite."
            )

    def save_record(self) -> None:
        self.output.mkdir(parents=True, exist_ok=True)
        draft = self.output / f".{RECORD}.partial"
        draft.write_text(json.dumps(self.record, indent=2) + "\n")
        draft.replace(self.output / RECORD)

    def write(self, image: np.ndarray, name: str, source: Path) -> None:
        stamp = hashlib.sha256(
            f"{self._identity(self.record)}{image.shape}".encode() + image.tobytes()
        ).hexdigest()
        paths = {kind: self.output / kind / f"{name}.png" for kind in KINDS}
        existing = {kind: _stamp_of(path) for kind, path in paths.items() if path.exists()}
        for kind, found in existing.items():
            if found is None and kind in self.kinds:
                raise InputError(
                    f"{paths[kind]} exists and is not a result of ours. Choose another output folder"
                )
            if found not in (None, stamp) and not self.overwrite:
                raise InputError(
                    f"{paths[kind]} is another image's or model's result. To replace it, pass --overwrite"
                )
        missing = [kind for kind in KINDS if kind in self.kinds and existing.get(kind) != stamp]
        if missing:
            mask, probabilities = self.segmenter.segment(image)
            draw = {
                "masks": lambda: mask.astype(np.uint8) * 255,
                "overlays": lambda: overlay(image, mask),
                "probabilities": lambda: np.rint(probabilities * 65535).astype(np.uint16),
                "windows": lambda: draw_windows(self.segmenter, image, mask),
            }
            for kind in missing:
                _save(draw[kind](), paths[kind], stamp)
        for kind in existing.keys() - self.kinds:
            if existing[kind] not in (None, stamp):  # it belongs to the mask that was just replaced
                paths[kind].unlink()
        self.record["masks"][paths["masks"].name] = str(source)


def _save(pixels: np.ndarray, path: Path, stamp: str) -> None:
    path.parent.mkdir(exist_ok=True)
    text, draft = PngInfo(), path.with_name(f".{stamp}.partial")
    text.add_text(_STAMP, stamp)
    Image.fromarray(pixels).save(draft, "PNG", pnginfo=text, compress_level=3)
    draft.replace(path)
