"""Segmenting many files into an output folder."""

import dataclasses
import errno
import math
from collections.abc import Collection, Sequence
from concurrent.futures import Future
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from nnunetv2_swinmamba.errors import InputError, raise_all
from nnunetv2_swinmamba.files.discovery import images_in
from nnunetv2_swinmamba.files.images import count_frames, read_frames
from nnunetv2_swinmamba.files.names import frame_name, output_names
from nnunetv2_swinmamba.files.prediction_record import MASKS_FOLDER, ModelFacts, Run
from nnunetv2_swinmamba.files.stamps import stamped_png
from nnunetv2_swinmamba.inference.drawing import draw_windows, network_with_strings, overlay
from nnunetv2_swinmamba.inference.output_folder import KINDS, OutputFolder, Part, open_output_folder
from nnunetv2_swinmamba.inference.segmenter import Segmentation, Segmenter
from nnunetv2_swinmamba.inference.workers import Workers
from nnunetv2_swinmamba.ops.backends import backend_for

_ALL = Part()
_FRAMES_IN_A_GPU_JOB = 8
# torch reports a lack of memory as RuntimeError.
_FAULTS_OF_ONE_FILE = (InputError, FloatingPointError, OSError, MemoryError, RuntimeError)


def predict_files(
    segmenter: Segmenter,
    inputs: Sequence[Path],
    output: Path,
    extras: Collection[str] = (),
    overwrite: bool = False,
    part: Part = _ALL,
) -> int:
    """Returns the number of masks. Bad files are named once the others are done.

    `extras` may hold "probabilities" and "windows".
    """
    if "windows" in extras:
        network_with_strings(segmenter)
    folders = [(output / kind).resolve() for kind in KINDS]
    with images_in(inputs, exclude=folders) as files:
        raise_all(
            "These inputs lie where the results go. Choose another output folder:",
            [str(file) for file in files.values() if file.resolve().parent in folders],
        )
        kinds, own = {MASKS_FOLDER, "overlays", *extras}, sorted(files)[part.number :: part.total]
        with open_output_folder(output, _describe_run(segmenter), part, kinds, overwrite) as folder:
            names = output_names(files, folder.settled_names())
            with Workers() as workers:
                batch = _Batch(segmenter, folder, workers, len(own))
                for source in tqdm(own, desc="Segmenting", unit="file"):
                    batch.add(_File(files[source], source, names[source]))
    raise_all(f"{batch.masks} masks are in {output / MASKS_FOLDER}, but these files failed:", batch.problems)
    return batch.masks


@dataclasses.dataclass
class _File:
    path: Path
    source: Path
    name: str
    has_failed: bool = False


class _Frame(NamedTuple):
    name: str
    image: np.ndarray
    stamp: str
    missing_kinds: list[str]


class _Batch:
    """This thread reads the files and writes the results, in order. The workers do all between."""

    def __init__(self, segmenter: Segmenter, folder: OutputFolder, workers: Workers, files: int) -> None:
        self.segmenter, self.folder, self.workers, self.files = segmenter, folder, workers, files
        self.masks = 0
        self.problems: list[str] = []

    def add(self, file: _File) -> None:
        try:
            self._submit_frames(file)
        except _FAULTS_OF_ONE_FILE as error:
            _stop_if_disk_is_full(error)
            self.workers.finish()  # its earlier frames first, so that the failure has the last word
            self._note_failure(file, error)

    def _submit_frames(self, file: _File) -> None:
        count = count_frames(file.path)
        names = [frame_name(file.name, index, count) for index in range(count)]
        frames = (self._frame(*named) for named in zip(names, read_frames(file.path), strict=True))
        frames_in_a_job = 1 if self.segmenter.device.type == "cpu" else _FRAMES_IN_A_GPU_JOB
        while not file.has_failed and (job := list(islice(frames, frames_in_a_job))):
            self.workers.submit(
                partial(_pictures, self.segmenter, job),
                then=partial(self._save, file, job),
                pixels=sum(math.prod(frame.image.shape[:2]) for frame in job),
                similar_jobs=max(self.files, count // frames_in_a_job),
            )
        if not file.has_failed:
            self.folder.remove_other_frames(file.source, names)

    def _frame(self, name: str, image: np.ndarray) -> _Frame:
        stamp = self.folder.stamp_for(image)
        return _Frame(name, image, stamp, self.folder.missing_kinds(name, stamp))

    def _save(self, file: _File, job: list[_Frame], result: Future[list[dict[str, bytes]]]) -> None:
        if file.has_failed:
            return
        try:
            for frame, pictures in zip(job, result.result(), strict=True):
                self.folder.save(file.source, frame.name, frame.stamp, pictures)
                self.masks += 1
        except _FAULTS_OF_ONE_FILE as error:
            self._note_failure(file, error)
            _stop_if_disk_is_full(error)

    def _note_failure(self, file: _File, error: Exception) -> None:
        if not file.has_failed:
            file.has_failed, cause = True, _cause(error, file.path)
            self.folder.note_failure(file.source, cause)
            self.problems.append(f"{file.source}: {cause}")


def _stop_if_disk_is_full(error: Exception) -> None:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        raise error


def _cause(error: Exception, file: Path) -> str:
    if isinstance(error, MemoryError):
        return "there is not enough memory for it"
    return str(error).removeprefix(f"{file}: ") or type(error).__name__


def _describe_run(segmenter: Segmenter) -> Run:
    model, options = segmenter.model, dataclasses.asdict(segmenter.options)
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


def _pictures(segmenter: Segmenter, frames: list[_Frame]) -> list[dict[str, bytes]]:
    """Each frame's missing pictures, as PNG."""
    unfinished = [frame for frame in frames if frame.missing_kinds]
    results = segmenter.segment_all([frame.image for frame in unfinished])
    pictures = {
        frame.name: {
            kind: stamped_png(_draw(kind, segmenter, frame.image, result), frame.stamp)
            for kind in frame.missing_kinds
        }
        for frame, result in zip(unfinished, results, strict=True)
    }
    return [pictures.get(frame.name, {}) for frame in frames]


def _draw(kind: str, segmenter: Segmenter, image: np.ndarray, result: Segmentation) -> np.ndarray:
    if kind == "overlays":
        return overlay(image, result.mask)
    if kind == "probabilities":
        return np.rint(result.probabilities * np.iinfo(np.uint16).max).astype(np.uint16)
    if kind == "windows":
        return draw_windows(segmenter, image, result.mask)
    return result.mask * np.uint8(255)
