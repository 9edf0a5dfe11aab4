"""`swinmamba predict`: from many files to a results folder."""

import dataclasses
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from nnunetv2_swinmamba.errors import InputError, raise_all
from nnunetv2_swinmamba.files.atomic import write_atomically
from nnunetv2_swinmamba.files.discovery import images_in
from nnunetv2_swinmamba.files.formats import read_geometry
from nnunetv2_swinmamba.files.images import read_frames
from nnunetv2_swinmamba.files.names import frame_name
from nnunetv2_swinmamba.files.stacks import write_stack
from nnunetv2_swinmamba.inference.segmenter import Finding, Segmenter
from nnunetv2_swinmamba.inference.windows import draw_windows, network_with_strings
from nnunetv2_swinmamba.ops.backends import backend_for
from nnunetv2_swinmamba.results import layers, masks, pictures
from nnunetv2_swinmamba.results.folder import ResultsFolder
from nnunetv2_swinmamba.results.pixel_sizes import BY_DISC, PixelSizes
from nnunetv2_swinmamba.results.records import (
    LAYERS,
    MASKS,
    PRODUCTS,
    Frame,
    ModelFacts,
    Overlays,
    Record,
    Run,
    packed,
)
from nnunetv2_swinmamba.results.update import Item, Update
from nnunetv2_swinmamba.results.workers import Workers
from nnunetv2_swinmamba.vessels.anatomy import Anatomy
from nnunetv2_swinmamba.vessels.roles import Output

_FRAMES_IN_A_GPU_JOB = 8


@dataclasses.dataclass(frozen=True)
class Request:
    """The options of `swinmamba predict` that change no mask."""

    measure: bool = False
    pixel_size: str | None = None
    scan_size: float | None = None
    file_format: str = "png"  # or "nifti" or "tiff", for one stack of masks from each file
    overlays: Overlays | None = None  # by default, what the folder has
    probabilities: bool = False
    windows: bool = False
    overwrite: bool = False
    part_id: int = 0
    num_parts: int = 1


def predict_files(segmenter: Segmenter, inputs: Sequence[Path], output: Path, request: Request) -> int:
    """Returns the number of masks. Bad files are named once the others are done."""
    if request.windows:
        network_with_strings(segmenter)
    manifest = segmenter.model.manifest
    if request.pixel_size == BY_DISC and not ("disc" in manifest.layers or (output / "disc").is_dir()):
        raise InputError("--pixel-size disc needs a model that finds the optic disc, such as fundus.")
    if request.scan_size is not None and manifest.modality and manifest.modality.kind not in ("octa", None):
        raise InputError("--scan-size is for OCT angiograms, and this model is not. Give --pixel-size.")
    pictures_made = (Path(each).parent.name for each in PRODUCTS.values() if each.endswith((".png", ".jpg")))
    ours = [(output / each).resolve() for each in (MASKS, *LAYERS, *pictures_made)]
    with images_in(inputs, exclude=ours) as files:
        raise_all(
            "These inputs lie where the results go. Choose another output folder:",
            [str(file) for file in files.values() if file.resolve().parent in ours],
        )
        sizes = PixelSizes(request.pixel_size, request.scan_size, files)
        outputs = manifest.outputs
        blank = Record(
            run=_describe_run(segmenter, request.file_format),
            outputs=[Output("vessel")] if [each.role for each in outputs] == ["tree"] else outputs,
            overlays=request.overlays,
        )
        folder = ResultsFolder(output, blank, request.overwrite, request.part_id, request.num_parts)

        def update_for(source: Path, before: Record) -> Update:
            update = _Prediction(folder, before, segmenter, request, sizes)
            update.file = files[source]
            update.record.source = str(source)
            return update

        cores = torch.get_num_threads()
        try:
            return folder.fill(files, update_for, Workers(cores, _use_cores))
        finally:
            torch.set_num_threads(cores)  # threads that start later inherit the last number set


def _use_cores(cores: int) -> None:
    torch.get_num_threads()  # a thread's first call would reset it to the shared default
    torch.set_num_threads(cores)


def _describe_run(segmenter: Segmenter, file_format: str) -> Run:
    model = segmenter.model
    options = dataclasses.asdict(segmenter.options)
    del options["force"]  # it changes no mask
    options["format"] = None if file_format == "png" else file_format
    return Run(
        model=ModelFacts(
            source=str(model.source),
            trainer=model.manifest.description.trainer,
            folds=list(model.networks),
            sha256=model.digest(),
        ),
        settings={name: value for name, value in options.items() if value is not None},
        device=str(segmenter.device),
        backend=backend_for(segmenter.device).name,
        versions={name: version(name) for name in ("nnunetv2-swinmamba", "nnunetv2", "torch", "numpy")},
    )


class _Prediction(Update):
    """The model makes the masks that are missing. Those on disk stay, unless they are to be overwritten."""

    def __init__(
        self, folder: ResultsFolder, before: Record, segmenter: Segmenter, request: Request, sizes: PixelSizes
    ) -> None:
        super().__init__(folder.path, folder.drafts, before)
        assert folder.blank.run
        if request.windows and folder.blank.overlays == "none":
            raise InputError("--windows draws over the image, so it needs --overlays small or full.")
        self._run = folder.blank.run
        self._segmenter = segmenter
        self._request = request
        self._sizes = sizes
        self._extras = [each for each in ("probabilities", "windows") if getattr(request, each)]
        self._stack: dict[str, np.ndarray] = {}
        self._has_new_masks = False
        self.record.overlays = folder.blank.overlays
        self.record.outputs = folder.blank.outputs
        self.record.is_measured |= request.measure

    def batches(self) -> Iterator[list[Item]]:
        record = self.record
        geometry = read_geometry(self.file)
        # A size that the user gave before holds until another is given.
        record.is_sized_by_disc &= not self._request.overwrite
        if self._request.overwrite or not (record.spacing and record.spacing.origin in ("option", "scan")):
            record.spacing = geometry.spacing
        self._sizes.apply(record, geometry, (Path(record.source), record.name))
        self._geometry = dataclasses.replace(geometry, spacing=record.spacing)
        self.frame_count = count = self._geometry.shape[0]
        items = self._items([frame_name(record.name, index, count) for index in range(count)])
        # A run's first frames may be black or empty, so its middle frame speaks for it.
        is_unchecked_run = count > 1 and self._segmenter.model.manifest.modality is not None
        batch_size = 1 if self._segmenter.device.type == "cpu" else _FRAMES_IN_A_GPU_JOB
        while batch := list(islice(items, batch_size)):
            if is_unchecked_run and any(item.labels is None for item in batch):
                self._segmenter.examine(list(islice(read_frames(self.file), count // 2, count // 2 + 1)))
                is_unchecked_run = False
            yield batch

    def _items(self, names: list[str]) -> Iterator[Item]:
        record = self.record
        kept = record.frames if self._keeps_masks(names) else []
        record.frames = []
        record.file_digests = masks.file_digests(self.folder, self.before) if kept else {}
        saved = zip(kept, masks.read_masks(self.folder, self.before), strict=False)
        owned = self.before.files()
        for name, image in zip(names, read_frames(self.file), strict=False):
            frame, labels = next(saved, (None, None))
            digest = self._run.digest_of(image)
            if frame and not frame.shows(image, digest):
                self._require_overwrite()
                frame = labels = None
            is_kept = frame is not None
            if not frame or labels is None:
                its_layers = frame.layers if frame else {}  # they outlive their mask
                frame = Frame(name=name, shape=image.shape[:2], release=self._run.release, layers=its_layers)
                record.run = self._run
                self._has_new_masks = True
            frame.image_digest = digest
            record.frames.append(frame)
            # A layer that the user put there stands in for the model's.
            staying = [each for each in LAYERS if is_kept or frame.path_of(each) not in owned]
            yield Item(frame, labels, layers.read_layers(self.folder, frame, staying), image)

    def _keeps_masks(self, names: list[str]) -> bool:
        before = self.before
        if not before.editable_in(self.folder):
            return False
        if names != [frame.name for frame in before.frames]:
            self._require_overwrite()
            return False
        if not self._request.overwrite:
            return True
        # What this very run has made stays, so that a killed command goes on where it stopped.
        is_this_runs = before.run is not None and before.run.identity == self._run.identity
        is_as_made = all(each.release == self._run.release and not each.is_edited for each in before.frames)
        return is_this_runs and is_as_made and masks.is_untouched(self.folder, before)

    def _require_overwrite(self) -> None:
        if not self._request.overwrite:
            mask = self.before.editable_in(self.folder)[0]
            raise InputError(f"{mask} is another image's result. To replace it, pass --overwrite")

    def work(self, batch: list[Item]) -> None:
        unknown = [
            item
            for item in batch
            if item.frame.outline is None
            or not item.is_whole
            or any(self.lacks(item.frame, each) for each in self._extras)
        ]
        if unknown:
            force = self.frame_count > 1 or batch[0].labels is not None
            images = [item.image for item in unknown if item.image is not None]
            findings = self._segmenter.examine(images, force)
            for item, image, finding in zip(unknown, images, findings, strict=True):
                was_whole = item.is_whole
                self._take(item, finding)
                if not was_whole:
                    self._take_layers(item, self._segmenter.anatomy(image, finding), finding)
                self._draft_extras(item.frame, image, finding)
        if self._request.file_format != "png":
            self._stack |= {item.frame.name: item.labels for item in batch if item.labels is not None}
        super().work(batch)

    def _take(self, item: Item, finding: Finding) -> None:
        frame = item.frame
        field = finding.view.field
        if frame.outline is None:  # also for a mask whose release or editor kept no field
            frame.outline = list(map(tuple, field.outline.tolist())) if field else []
            frame.rim = float(field.rim) if field else 0.0
        if item.labels is not None:
            return
        item.labels = finding.mask.astype(np.uint8)
        frame.predicted_digest = masks.pixel_digest(item.labels)
        frame.added = packed(finding.added)
        frame.scale = round(float(finding.view.zoom), 4)
        frame.confidence = round(float(finding.confidence), 4)
        frame.doubts = finding.doubts
        if self._request.file_format == "png":
            content = pictures.mask_as_png(masks.as_stored(item.labels, self.record))
            write_atomically(self.draft / self.record.mask_of(frame), content)

    def _take_layers(self, item: Item, anatomy: Anatomy, finding: Finding) -> None:
        frame = item.frame
        frame.fovea = anatomy.fovea and (round(float(anatomy.fovea[0]), 1), round(float(anatomy.fovea[1]), 1))
        if anatomy.gradable is not None:
            frame.keep_gradable(anatomy.gradable)
        for name, pixels in layers.layers_of(anatomy, finding.mask).items():
            if name not in item.layers:
                item.layers[name] = pixels
                frame.layers[name] = masks.pixel_digest(pixels)
                write_atomically(self.draft / frame.path_of(name), layers.as_png(name, pixels))

    def _draft_extras(self, frame: Frame, image: np.ndarray, finding: Finding) -> None:
        for product in self._extras:
            if self.lacks(frame, product):
                if product == "windows":
                    pixels = draw_windows(self._segmenter, image, finding)
                else:
                    pixels = _sixteen_bits(finding)
                self.write(frame, product, pictures.encoded(Image.fromarray(pixels), frame.path_of(product)))

    def commit(self) -> None:
        record = self.record
        # Saving the stack again could drop what its editor keeps in it.
        is_edited = any(frame.is_edited for frame in record.frames)
        is_as_made = record.file_digests == self.before.file_digests and not is_edited
        if self._stack and (self._has_new_masks or (record.spacing != self.before.spacing and is_as_made)):
            record.grid = self._geometry
            frames = (masks.as_stored(self._stack[frame.name], record) for frame in record.frames)
            write_stack(self.draft / record.masks()[0], frames, self._geometry)
        elif not self._stack:
            record.grid = self._geometry
        super().commit()


def _sixteen_bits(finding: Finding) -> np.ndarray:
    """Several classes stand side by side, without the background."""
    probabilities = finding.probabilities
    plane = probabilities if probabilities.ndim == 2 else np.hstack(list(probabilities[1:]))
    return np.rint(plane * np.iinfo(np.uint16).max).astype(np.uint16)
