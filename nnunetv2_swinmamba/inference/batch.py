"""Segmenting many files into an output folder."""

import dataclasses
import errno
from collections.abc import Collection, Sequence
from importlib.metadata import version
from pathlib import Path

import numpy as np
from tqdm import tqdm

from nnunetv2_swinmamba.errors import InputError, raise_all
from nnunetv2_swinmamba.files.discovery import images_in
from nnunetv2_swinmamba.files.images import count_frames, read_frames
from nnunetv2_swinmamba.files.names import frame_name, output_names
from nnunetv2_swinmamba.files.prediction_record import MASKS_FOLDER, ModelFacts, Run
from nnunetv2_swinmamba.inference.drawing import draw_windows, first_tokenizer, overlay
from nnunetv2_swinmamba.inference.output_folder import KINDS, OutputFolder, Part, open_output_folder
from nnunetv2_swinmamba.inference.segmenter import Segmenter
from nnunetv2_swinmamba.ops.backends import backend_for

_ALL = Part()
# torch reports a lack of memory as RuntimeError.
_FAULTS_OF_ONE_FILE = (InputError, FloatingPointError, OSError, MemoryError, RuntimeError)
_DISK_FULL = (errno.ENOSPC, errno.EDQUOT)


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
        first_tokenizer(segmenter)
    folders = [(output / kind).resolve() for kind in KINDS]
    with images_in(inputs, exclude=folders) as files:
        raise_all(
            "These inputs lie where the results go. Choose another output folder:",
            [str(file) for file in files.values() if file.resolve().parent in folders],
        )
        kinds = {MASKS_FOLDER, "overlays", *extras}
        with open_output_folder(output, _describe_run(segmenter), part, kinds, overwrite) as folder:
            names = output_names(files, folder.settled_names())
            problems, masks = [], 0
            for source in tqdm(sorted(files)[part.number :: part.total], desc="Segmenting", unit="file"):
                try:
                    masks += _predict_file(segmenter, files[source], source, names[source], folder)
                except _FAULTS_OF_ONE_FILE as error:
                    cause = _cause(error, files[source])
                    folder.note_failure(source, cause)
                    problems.append(f"{source}: {cause}")
                    if isinstance(error, OSError) and error.errno in _DISK_FULL:
                        raise
    raise_all(f"{masks} masks are in {output / MASKS_FOLDER}, but these files failed:", problems)
    return masks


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


def _predict_file(segmenter: Segmenter, file: Path, source: Path, name: str, folder: OutputFolder) -> int:
    count = count_frames(file)
    names = [frame_name(name, index, count) for index in range(count)]
    for frame, image in zip(names, read_frames(file), strict=True):
        stamp = folder.stamp_for(image)
        folder.save(source, frame, stamp, _pictures(segmenter, image, folder.missing_kinds(frame, stamp)))
    folder.remove_other_frames(source, names)
    return count


def _pictures(segmenter: Segmenter, image: np.ndarray, kinds: Collection[str]) -> dict[str, np.ndarray]:
    if not kinds:
        return {}
    mask, probabilities = segmenter.segment(image)
    draw = {
        MASKS_FOLDER: lambda: mask.astype(np.uint8) * 255,
        "overlays": lambda: overlay(image, mask),
        "probabilities": lambda: np.rint(probabilities * 65535).astype(np.uint16),
        "windows": lambda: draw_windows(segmenter, image, mask),
    }
    return {kind: draw[kind]() for kind in kinds}
