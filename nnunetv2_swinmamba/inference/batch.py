"""Segmenting many files into an output folder."""

import dataclasses
import errno
import math
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from nnunetv2_swinmamba.errors import InputError, WrongKindError, raise_all
from nnunetv2_swinmamba.files.discovery import images_in
from nnunetv2_swinmamba.files.images import count_frames, read_frames
from nnunetv2_swinmamba.files.names import frame_name, output_names
from nnunetv2_swinmamba.files.prediction_record import FRAMES_FOLDER, MASKS_FOLDER, ModelFacts, Run
from nnunetv2_swinmamba.files.spacing import Spacing, read_spacing
from nnunetv2_swinmamba.inference.drawing import network_with_strings
from nnunetv2_swinmamba.inference.output_folder import (
    FOLDERS,
    MEASURED_KINDS,
    OutputFolder,
    Part,
    open_output_folder,
)
from nnunetv2_swinmamba.inference.products import Frame, Products, measured_stamp, products_of
from nnunetv2_swinmamba.inference.segmenter import Segmenter
from nnunetv2_swinmamba.inference.workers import Workers
from nnunetv2_swinmamba.ops.backends import backend_for

_FRAMES_IN_A_GPU_JOB = 8
# torch reports a lack of memory as RuntimeError.
_FAULTS_OF_ONE_FILE = (InputError, FloatingPointError, OSError, MemoryError, RuntimeError)


class Wishes(NamedTuple):
    """What to write beside the masks and overlays, and how."""

    probabilities: bool = False
    windows: bool = False
    measure: bool = False
    spacing: Spacing | None = None  # in place of each file's own
    file_format: str = "png"  # or "nifti" or "tiff", for one stack of masks from each file
    overwrite: bool = False
    part: Part = Part()

    def kinds(self) -> set[str]:
        wanted = {"probabilities": self.probabilities, "windows": self.windows} | dict.fromkeys(
            MEASURED_KINDS, self.measure
        )
        return {MASKS_FOLDER, "overlays", *filter(wanted.get, wanted)}


_PLAIN = Wishes()


def predict_files(segmenter: Segmenter, inputs: Sequence[Path], output: Path, wishes: Wishes = _PLAIN) -> int:
    """Returns the number of masks. Bad files are named once the others are done."""
    if wishes.windows:
        network_with_strings(segmenter)
    folders = [
        (output / kind).resolve() for kind in FOLDERS if kind != FRAMES_FOLDER or wishes.file_format != "png"
    ]
    with images_in(inputs, exclude=folders) as files:
        raise_all(
            "These inputs lie where the results go. Choose another output folder:",
            [str(file) for file in files.values() if file.resolve().parent in folders],
        )
        run, own = _describe_run(segmenter, wishes), sorted(files)[wishes.part.number :: wishes.part.total]
        with open_output_folder(output, run, wishes.part, wishes.kinds(), wishes.overwrite) as folder:
            names = output_names(files, folder.settled_names())
            with Workers() as workers:
                batch = _Batch(segmenter, folder, workers, wishes, len(own))
                for source in tqdm(own, desc="Segmenting", unit="file"):
                    batch.add(_File(files[source], source, names[source]))
    raise_all(f"{batch.masks} masks are in {output / MASKS_FOLDER}, but these files failed:", batch.problems)
    return batch.masks


@dataclasses.dataclass
class _File:
    path: Path
    source: Path
    name: str
    frame_names: Sequence[str] = ()
    has_failed: bool = False


class _Batch:
    """This thread reads the files and writes the results, in order. The workers do all between."""

    def __init__(
        self, segmenter: Segmenter, folder: OutputFolder, workers: Workers, wishes: Wishes, files: int
    ) -> None:
        self.segmenter, self.folder, self.workers, self.files = segmenter, folder, workers, files
        self.wishes, self.masks = wishes, 0
        self.problems: list[str] = []

    def add(self, file: _File) -> None:
        try:
            self._submit_frames(file)
        except _FAULTS_OF_ONE_FILE as error:
            _stop_if_disk_is_full(error)
            self.workers.finish()  # its earlier frames first, so that the failure has the last word
            self._note_failure(file, error)

    def _submit_frames(self, file: _File) -> None:
        count, spacing = count_frames(file.path), self.wishes.spacing or read_spacing(file.path)
        file.frame_names = [frame_name(file.name, index, count) for index in range(count)]
        frames = (
            self._frame(*named, spacing)
            for named in zip(file.frame_names, read_frames(file.path), strict=True)
        )
        frames_in_a_job = 1 if self.segmenter.device.type == "cpu" else _FRAMES_IN_A_GPU_JOB
        # A run's first frames may be black or empty, so its middle frame speaks for it.
        is_unchecked_run = count > 1 and self.segmenter.model.manifest.modality is not None
        while not file.has_failed and (job := list(islice(frames, frames_in_a_job))):
            if is_unchecked_run and any(frame.missing_kinds for frame in job):
                self.segmenter.examine(list(islice(read_frames(file.path), count // 2, count // 2 + 1)))
                is_unchecked_run = False
            self.workers.submit(
                partial(products_of, self.segmenter, job, force=count > 1),
                then=partial(self._save, file, job),
                pixels=sum(math.prod(frame.image.shape[:2]) for frame in job),
                similar_jobs=max(self.files, count // frames_in_a_job),
            )
        if not file.has_failed:
            self.folder.remove_other_frames(file.source, file.frame_names)

    def _frame(self, name: str, image: np.ndarray, spacing: Spacing | None) -> Frame:
        stamp = self.folder.stamp_for(image)
        return Frame(
            name,
            image,
            spacing,
            stamp,
            self.folder.missing_kinds(name, stamp, measured_stamp(stamp, spacing)),
        )

    def _save(self, file: _File, job: list[Frame], result: Future[list[Products]]) -> None:
        if file.has_failed:
            return
        try:
            for frame, products in zip(job, result.result(), strict=True):
                self.folder.save(file.source, frame.name, frame.stamp, *products)
                self.masks += 1
            if self.wishes.file_format != "png" and job[-1].name == file.frame_names[-1]:
                classes = len(self.segmenter.classes)
                self.folder.save_stack(
                    file.name, file.frame_names, file.path, self.wishes.file_format, classes
                )
        except _FAULTS_OF_ONE_FILE as error:
            self._note_failure(file, error)
            _stop_if_disk_is_full(error)

    def _note_failure(self, file: _File, error: Exception) -> None:
        if not file.has_failed:
            file.has_failed, cause = True, _cause(error, file.path)
            self.folder.note_failure(file.source, cause, isinstance(error, WrongKindError))
            self.problems.append(f"{file.source}: {cause}")


def _stop_if_disk_is_full(error: Exception) -> None:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise error


def _cause(error: Exception, file: Path) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for it"
    return str(error).removeprefix(f"{file}: ") or type(error).__name__


def _describe_run(segmenter: Segmenter, wishes: Wishes) -> Run:
    model, options = segmenter.model, dataclasses.asdict(segmenter.options)
    del options["force"]  # it changes no mask
    options["format"] = None if wishes.file_format == "png" else wishes.file_format
    return Run(
        model=ModelFacts(
            source=str(model.source),
            trainer=model.manifest.description.trainer,
            folds=list(model.networks),
            sha256=model.digest(),
            classes=segmenter.classes if len(segmenter.classes) > 1 else [],
        ),
        settings={name: value for name, value in options.items() if value is not None},
        device=str(segmenter.device),
        backend=backend_for(segmenter.device).name,
        versions={name: version(name) for name in ("nnunetv2-swinmamba", "nnunetv2", "torch", "numpy")},
    )
