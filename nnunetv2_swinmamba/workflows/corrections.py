"""The masks of a results folder that somebody has edited, as labelled images."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from dataset_conversion.folder import Labelled
from dataset_conversion.raw_dataset import Case
from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.archives import is_zip, unpacked
from nnunetv2_swinmamba.files.groups import assign_groups
from nnunetv2_swinmamba.files.images import read_frames, read_image
from nnunetv2_swinmamba.results.layers import combined, read_layers
from nnunetv2_swinmamba.results.lookup import records_in
from nnunetv2_swinmamba.results.masks import is_untouched, pixel_digest, read_masks
from nnunetv2_swinmamba.results.records import Record


@contextmanager
def corrected_images(results: Path, groups: str | None) -> Iterator[Labelled]:
    """Each edited frame is a case, in a temporary folder. Those of one file are one patient's."""
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(TemporaryDirectory()))
        unpack = cache(lambda archive: stack.enter_context(unpacked(archive)))
        known_as = {}
        problems = []
        classes = set()
        for record in records_in(results):
            try:
                for name, image, labels in _edited_frames(results, record, unpack):
                    Image.fromarray(image).save(scratch / f"{name}.image.png", compress_level=1)
                    Image.fromarray(labels).save(scratch / f"{name}.label.png", compress_level=1)
                    known_as[name] = (record.name, Path(record.source).as_posix())
                    classes.add(tuple(record.classes))
            except InputError as error:
                problems.append(str(error))
        if not known_as and not problems:
            raise InputError(f"{results} holds no mask of `swinmamba predict` that has been edited since.")
        if len(classes) > 1:
            problems.append(f"{results}: its edited masks are of models with different classes")
        by_file = {name: names[0] for name, names in known_as.items()}
        group_of = assign_groups(groups, known_as) if groups else by_file
        cases = [
            Case(name, scratch / f"{name}.image.png", scratch / f"{name}.label.png", group)
            for name, group in group_of.items()
        ]
        yield Labelled(cases, read_image, list(next(iter(classes), ())), problems, [])


def _edited_frames(
    results: Path, record: Record, unpack: Callable[[Path], Path]
) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    if not record.run or not record.masks():
        return
    if is_untouched(results, record) and not any(frame.is_edited for frame in record.frames):
        return
    edits = {}
    for frame, labels in zip(record.frames, read_masks(results, record), strict=True):
        if labels is not None:
            vessels, _ = combined(frame, labels, read_layers(results, frame))
            if pixel_digest(vessels) != frame.predicted_digest:
                edits[frame.name] = vessels
    if not edits:
        return
    source = Path(record.source)
    archive = next(filter(is_zip, source.parents), None)
    file = unpack(archive) / source.relative_to(archive) if archive else source
    if not file.exists():
        raise InputError(f"{source} is gone. If it has moved, run `swinmamba predict` on it again")
    for frame, image in zip(record.frames, read_frames(file), strict=False):
        if not frame.shows(image, record.run.digest_of(image)):
            raise InputError(f"{source} is no longer the image of {results / record.mask_of(frame)}")
        if frame.name in edits:
            yield frame.name, image, edits[frame.name]
