"""Finding image files in what people hand over, and naming their results."""

import logging
import os
import re
import tempfile
import unicodedata
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from contextlib import ExitStack, contextmanager
from pathlib import Path

from dataset_conversion.decoding import has_image_signature
from dataset_conversion.errors import InputError

logger = logging.getLogger(__name__)

_IMAGE_SUFFIX = re.compile(r"\.(jpe?g|jfif|png|tiff?|bmp|gif|p[bgpn]m|webp|dcm|dicom|ima)$", re.IGNORECASE)
_SYSTEM_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir"}
# What nnU-Net and `swinmamba predict` write beside their masks.
_RECORDS = re.compile(r"(dataset|plans|predict_from_raw_data_args|summary|prediction)\.json|.*\.(npz|pkl)")


def find_images(inputs: Sequence[Path], exclude: Sequence[Path] = ()) -> list[Path]:
    """The given files, and the images at any depth in the given folders. Other files are named in the log."""
    excluded = {folder.resolve() for folder in exclude}
    images: dict[Path, Path] = {}
    others = []
    for source in inputs:
        if not source.exists():
            raise InputError(f"{source}: no such file or folder")
        for path in walk_files(source, excluded) if source.is_dir() else [source]:
            if path == source or _IMAGE_SUFFIX.search(path.name) or _starts_as_image(path):
                images.setdefault(path.parent.resolve() / path.name, path)
            elif not path.name.startswith(".") and not _RECORDS.fullmatch(path.name):
                others.append(str(path))
    if others:
        logger.warning("Left out, being in no image format that can be read: %s", ", ".join(others))
    if not images:
        raise InputError(f"found no images in {', '.join(map(str, inputs))}")
    return list(images.values())


@contextmanager
def images_in(inputs: Sequence[Path], exclude: Sequence[Path]) -> Iterator[list[Path]]:
    """`find_images` for inputs that may also be zips, which stay unpacked until the context ends."""
    with ExitStack() as stack:
        sources = [
            stack.enter_context(unpacked(path)) if path.suffix.lower() == ".zip" else path for path in inputs
        ]
        yield find_images(sources, exclude)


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


def stem(path: Path) -> str:
    """The name without an image extension. Unlike `Path.stem`, it keeps a DICOM UID's last number."""
    return _IMAGE_SUFFIX.sub("", path.name)


def folded(name: str) -> str:
    """A name as case-insensitive disks compare it; macOS also stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def stems_with_folders(paths: Sequence[Path]) -> dict[Path, str]:
    """Each stem, after the folders that lie between it and the folder common to all."""
    folders = {path: Path(os.path.normpath(path.absolute())).parent for path in paths}
    depth = len(Path(os.path.commonpath(list(folders.values()))).parts) if paths else 0
    return {path: "_".join([*folder.parts[depth:], stem(path)]) for path, folder in folders.items()}


def output_names(paths: Sequence[Path]) -> dict[Path, str]:
    """The stem where it is unique; otherwise with its folders, its extension or a serial number in front."""
    names = {path: stem(path) for path in paths}
    with_folders = stems_with_folders(paths)
    for path in _clashing(names):
        names[path] = with_folders[path]
    for path in _clashing(names):
        names[path] += path.name.removeprefix(stem(path)).replace(".", "_")
    while clashing := _clashing(names):
        for serial, path in enumerate(clashing, 1):
            names[path] = f"{serial}_{names[path]}"
    return names


def _clashing(names: dict[Path, str]) -> list[Path]:
    counts = Counter(map(folded, names.values()))

    def clashes(name: str) -> bool:
        frame = re.fullmatch(r"(.*)_frame\d{3,}", name)  # another file's frame could get this name
        return counts[name] > 1 or (frame is not None and frame[1] in counts)

    return [path for path, name in names.items() if clashes(folded(name))]


def frame_name(name: str, index: int, count: int) -> str:
    """`index` starts at 0; the name counts from 1, as DICOM viewers do."""
    return name if count == 1 else f"{name}_frame{index + 1:0{max(3, len(str(count)))}d}"


@contextmanager
def unpacked(source: Path) -> Iterator[Path]:
    """The folder itself, or a temporary one with the zip's content."""
    if source.is_dir():
        yield source
        return
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(source) as archive:
                archive.extractall(folder)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            raise InputError(f"{source}: is neither a folder nor a whole zip file ({error})") from error
        except RuntimeError as error:
            raise InputError(
                f"{source}: needs a password or another unzip program. Unpack it, and give the folder"
            ) from error
        try:
            yield Path(folder)
        except InputError as error:  # the temporary folder means nothing to the user
            raise InputError(str(error).replace(folder, str(source))) from error
