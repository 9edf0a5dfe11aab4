"""The names of cases and results, made from file names."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path
from types import MappingProxyType

IMAGE_SUFFIX = re.compile(
    r"\.(jpe?g|jfif|png|tiff?|bmp|gif|p[bgpn]m|webp|dcm|dicom|ima|nii(\.gz)?|nrrd)$", re.IGNORECASE
)
FRAME_SUFFIX = re.compile(r"_frame\d{3,}$")
_ZIP_SUFFIX = re.compile(r"\.zip$", re.IGNORECASE)


def stem(path: Path) -> str:
    """The name without an image extension. Unlike `Path.stem`, it keeps a DICOM UID's last number."""
    return IMAGE_SUFFIX.sub("", path.name)


def folded(name: str) -> str:
    """A name as case-insensitive disks compare it; macOS also stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def absolute(path: Path) -> Path:
    """Without `..`, but with its links, whose names are the ones that the user knows."""
    return Path(os.path.normpath(path.absolute()))


def common_folder(paths: Collection[Path]) -> Path:
    """It has no parts if they lie on different drives."""
    folders = {absolute(path).parent for path in paths}
    if len({folder.anchor.casefold() for folder in folders}) != 1:
        return Path()
    return Path(os.path.commonpath(folders))


def stems_with_folders(paths: Collection[Path]) -> dict[Path, str]:
    """Each stem, after the folders that lie between it and the folder common to all."""
    depth = len(common_folder(paths).parts)
    names = {}
    for path in paths:
        folder = absolute(path).parent
        parts = ["".join(filter(str.isalnum, folder.anchor)), *folder.parts[1:]][depth:]
        names[path] = "_".join([*(_ZIP_SUFFIX.sub("", part) for part in parts), stem(path)])
    return names


def output_names(
    paths: Collection[Path], settled: Mapping[Path, str] = MappingProxyType({})
) -> dict[Path, str]:
    """The stem where it is unique; otherwise with its folders, its extension or a serial number in front.

    A path in `settled` keeps the name that it has there.
    """
    names = _made_unique({path: stem(path) for path in paths}, fixed=())
    if not settled:
        return names
    return _made_unique({path: settled.get(path, name) for path, name in names.items()}, fixed=settled)


def _made_unique(names: dict[Path, str], fixed: Collection[Path]) -> dict[Path, str]:
    def to_rename() -> list[Path]:
        return [path for path in _clashing(names) if path not in fixed]

    with_folders = stems_with_folders(names)
    for path in to_rename():
        names[path] = with_folders[path]
    for path in to_rename():
        names[path] += path.name.removeprefix(stem(path)).replace(".", "_")
    while clashing := to_rename():
        for serial, path in enumerate(clashing, 1):
            names[path] = f"{serial}_{names[path]}"
    return names


def _clashing(names: dict[Path, str]) -> list[Path]:
    counts = Counter(map(folded, names.values()))

    def clashes(name: str) -> bool:
        could_be_a_frame_of_another = FRAME_SUFFIX.search(name) and FRAME_SUFFIX.sub("", name) in counts
        return counts[name] > 1 or bool(could_be_a_frame_of_another)

    return [path for path, name in names.items() if clashes(folded(name))]


def frame_name(name: str, index: int, count: int) -> str:
    """`index` starts at 0; the name counts from 1, as DICOM viewers do."""
    digits = max(3, len(str(count)))
    return name if count == 1 else f"{name}_frame{index + 1:0{digits}d}"
