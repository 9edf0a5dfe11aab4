"""Finding image files in what people hand over."""

import logging
import re
from collections.abc import Callable, Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager
from pathlib import Path

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.archives import unpacked
from nnunetv2_swinmamba.files.formats import has_image_signature
from nnunetv2_swinmamba.files.names import IMAGE_SUFFIX, absolute

logger = logging.getLogger(__name__)

_SYSTEM_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir"}
# What nnU-Net and `swinmamba predict` write beside their masks.
_RECORDS = re.compile(
    r".*/((dataset|plans|predict_from_raw_data_args|summary)\.json|prediction.*\.jsonl?"
    r"|(images|segments|junctions)\.csv|report\.html|.*\.(npz|pkl|geojson))|(records|measurements)/.*\.json(\.gz)?"
)


def find_images(inputs: Sequence[Path], exclude: Sequence[Path] = ()) -> list[Path]:
    """The given files, and the images at any depth in the given folders. Other files are named in the log."""
    excluded = {folder.resolve() for folder in exclude}
    images: dict[Path, Path] = {}
    others = []
    for source in inputs:
        if not source.exists():
            raise InputError(f"{source}: no such file or folder")
        for path in walk_files(source, excluded) if source.is_dir() else [source]:
            if path == source or IMAGE_SUFFIX.search(path.name) or _starts_as_image(path):
                images.setdefault(path.parent.resolve() / path.name, path)
            elif not path.name.startswith(".") and not _RECORDS.fullmatch(f"{path.parent.name}/{path.name}"):
                others.append(str(path))
    if others:
        logger.warning("Left out, being in no image format that can be read: %s", ", ".join(others))
    if not images:
        raise InputError(f"found no images in {', '.join(map(str, inputs))}")
    return list(images.values())


@contextmanager
def images_in(
    inputs: Sequence[Path], exclude: Sequence[Path], narrowed: Callable[[Path], Path] = Path
) -> Iterator[dict[Path, Path]]:
    """`find_images` for inputs that may also be zips, which stay unpacked until the block ends.

    Maps each image's source, the absolute path that the user knows (/data/a.zip/b.png), to its file.
    `narrowed` picks the part of an input that is searched.
    """
    with ExitStack() as stack:
        opened = {stack.enter_context(unpacked(source)): source for source in dict.fromkeys(inputs)}
        zips = {folder: source for folder, source in opened.items() if folder != source}

        def source_of(file: Path) -> Path:
            folder = next((folder for folder in file.parents if folder in zips), None)
            return absolute(zips[folder] / file.relative_to(folder) if folder else file)

        yield {source_of(file): file for file in find_images(list(map(narrowed, opened)), exclude)}


def _starts_as_image(path: Path) -> bool:
    try:
        return path.is_file() and has_image_signature(path)
    except PermissionError:
        return True  # the reader will name it, after the other files are done


def walk_files(folder: Path, excluded: Set[Path] = frozenset()) -> Iterator[Path]:
    """Every file below the folder in sorted order, through links, without what operating systems leave."""
    excluded = excluded | {folder.resolve()}  # a link to a folder above would never end
    for path in sorted(folder.iterdir()):
        if path.name.casefold() in _SYSTEM_LITTER or path.name.startswith("._"):
            continue
        if not path.is_dir():
            yield path
        elif not path.name.startswith(".") and path.resolve() not in excluded:
            yield from walk_files(path, excluded)
