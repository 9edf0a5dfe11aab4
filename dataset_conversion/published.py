"""What the converters of published data sets share."""

import filecmp
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from dataset_conversion.raw_dataset import Case, write_dataset
from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.archives import unpacked
from nnunetv2_swinmamba.files.discovery import walk_files
from nnunetv2_swinmamba.files.names import folded, stem


@contextmanager
def opened_sources(sources: Sequence[Path], expectation: str) -> Iterator[list[Path]]:
    """Every file in these folders or zips, at any depth."""
    with ExitStack() as stack:
        try:
            folders = [stack.enter_context(unpacked(source)) for source in sources]
        except InputError as error:
            raise InputError(f"{error}\n{expectation}") from error
        yield [path for folder in folders if folder.is_dir() for path in walk_files(folder)]


def convert_listed(
    source: Path, dataset_id: int, groups: Mapping[str, str], suffix: str, expectation: str, **options: Any
) -> Path:
    """For a set whose images are the keys of `groups`, and whose labels add `suffix`. See `write_dataset`."""
    with opened_sources([source], expectation) as files:
        label_names = [name + suffix for name in groups]
        wanted = [("images", files, list(groups)), ("labels", files, label_names)]
        images, labels = pick_files(wanted, [source], expectation)
        cases = list(map(Case, groups, images, labels, groups.values()))
        return write_dataset(cases, dataset_id, sources=[source], **options)


def pick_files(
    wanted: Sequence[tuple[str, Iterable[Path], Sequence[str]]], sources: Sequence[Path], expectation: str
) -> list[list[Path]]:
    """For each (kind of file, candidates, stems), the one candidate that has each stem."""
    picked, missing, doubts = [], [], []
    for kind, candidates, stems in wanted:
        by_stem = defaultdict(list)
        for path in candidates:
            by_stem[folded(stem(path))].append(path)
        matches = {name: by_stem[folded(name)] for name in stems}
        absent = [name for name, paths in matches.items() if not paths]
        if absent:
            listed = f"all {len(stems)}" if len(absent) == len(stems) else ", ".join(absent)
            missing.append(f"missing {kind}: {listed}")
        doubts += [
            f"different files have one name: {', '.join(map(str, paths))}"
            for paths in matches.values()
            if not all(filecmp.cmp(paths[0], copy, shallow=False) for copy in paths[1:])
        ]
        picked.append([paths[0] for paths in matches.values() if paths])
    if missing or doubts:
        heading = f"{', '.join(map(str, sources))}: is not the data set as published:"
        raise InputError("\n  ".join([heading, *missing, *doubts]) + f"\n{expectation}")
    return picked
