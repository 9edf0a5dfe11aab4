"""`predict`'s output folder, where nothing is overwritten unasked and the record is always true.

One command owns it at a time, or the parts of one command do. Each holds the lock of its own part for as
long as it runs, and the folder's lock only while it rewrites the record.
"""

import errno
import hashlib
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnunetv2_swinmamba.errors import InputError
from nnunetv2_swinmamba.files.atomic import clear_leftovers, write_atomically
from nnunetv2_swinmamba.files.images import read_image
from nnunetv2_swinmamba.files.json_files import write_json
from nnunetv2_swinmamba.files.locks import is_locked, locked
from nnunetv2_swinmamba.files.names import FRAME_SUFFIX, absolute
from nnunetv2_swinmamba.files.prediction_record import (
    FRAMES_FOLDER,
    JOURNALS,
    MASKS_FOLDER,
    RECORD_FILE,
    JournalEntry,
    MaskFacts,
    Record,
    Run,
    read_record,
)
from nnunetv2_swinmamba.files.stamps import stamp_of
from nnunetv2_swinmamba.inference.summaries import refuse_to_replace_summaries, write_report, write_table
from nnunetv2_swinmamba.vessels import outputs

MEASURED_KINDS = (outputs.GRAPHS, outputs.PICTURES)
KINDS = ("overlays", "probabilities", "windows", *MEASURED_KINDS, MASKS_FOLDER)  # the mask is written last
FOLDERS = (*KINDS, FRAMES_FOLDER)


class Part(NamedTuple):
    """A share of the inputs, for one job of many."""

    number: int = 0
    total: int = 1

    @property
    def journal_name(self) -> str:
        return JOURNALS.replace("*", f"part-{self.number}-of-{self.total}")


class OutputFolder:
    def __init__(
        self, path: Path, record: Record, journal: Path, kinds: Collection[str], overwrite: bool
    ) -> None:
        self.path, self.kinds, self.overwrite = path, kinds, overwrite
        self._identity, self._journal, self._masks_folder = record.identity, journal, record.masks_folder
        self._masks_by_source: dict[Path, list[str]] = defaultdict(list)
        for mask, source in record.sources().items():
            self._masks_by_source[absolute(Path(source))].append(mask.removesuffix(".png"))

    def settled_names(self) -> dict[Path, str]:
        """The name that each source's results already have here. The frames of a run share theirs."""
        return {
            source: masks[0] if FRAME_SUFFIX.search(source.stem) else FRAME_SUFFIX.sub("", masks[0])
            for source, masks in self._masks_by_source.items()
        }

    def stamp_for(self, image: np.ndarray) -> str:
        digest = hashlib.sha256(f"{self._identity}{image.shape}".encode())
        digest.update(np.ascontiguousarray(image).data)
        return digest.hexdigest()

    def missing_kinds(self, name: str, stamp: str, measured_stamp: str) -> list[str]:
        """The pictures still to be made. Raises InputError if one would replace what it may not."""
        paths = self._paths(name)
        stamps = {kind: stamp_of(path) for kind, path in paths.items() if path.exists()}
        for kind, found in stamps.items():
            path = paths[kind]
            if found is None and kind in self.kinds:
                raise InputError(f"{path} exists and is not a result of ours. Choose another output folder")
            if found and not found.startswith(stamp) and not self.overwrite:
                raise InputError(
                    f"{path} is another image's or model's result. To replace it, pass --overwrite"
                )
        wanted = dict.fromkeys(KINDS, stamp) | dict.fromkeys(MEASURED_KINDS, measured_stamp)
        return [kind for kind in KINDS if kind in self.kinds and stamps.get(kind) != wanted[kind]]

    def save(
        self, source: Path, name: str, stamp: str, pictures: Mapping[str, bytes], facts: MaskFacts | None
    ) -> None:
        """Without `facts`, the mask keeps those that it has."""
        keeps = not {MASKS_FOLDER, outputs.GRAPHS} & pictures.keys()
        self._note(
            JournalEntry(
                source=str(source), mask=f"{name}.png", stamp=stamp, facts=facts, keeps_measurements=keeps
            )
        )
        for kind, path in self._paths(name).items():
            if kind in pictures:
                write_atomically(path, pictures[kind])
            elif not (stamp_of(path) or stamp).startswith(stamp):  # it belongs to the mask being replaced
                path.unlink()

    def remove_other_frames(self, source: Path, names: Collection[str]) -> None:
        """What is left of a longer run that the source once held."""
        if self.overwrite:
            for name in set(self._masks_by_source.get(source, ())) - set(names):
                for path in filter(stamp_of, self._paths(name).values()):
                    path.unlink()

    def note_failure(self, source: Path, cause: str, is_refusal: bool) -> None:
        self._note(JournalEntry(source=str(source), cause=cause, is_refusal=is_refusal))

    def save_stack(
        self, name: str, frame_names: Sequence[str], source: Path, file_format: str, classes: int
    ) -> None:
        """The frames' masks, which have been saved, as one file."""
        from nnunetv2_swinmamba.files import stacks  # slow to load

        path = self.path / MASKS_FOLDER / f"{name}{stacks.ENDINGS[file_format]}"
        if path.exists() and not stacks.is_our_stack(path):
            raise InputError(f"{path} exists and is not a result of ours. Choose another output folder")
        masks = (read_image(self._paths(frame)[MASKS_FOLDER]) for frame in frame_names)
        first = read_image(self._paths(frame_names[0])[MASKS_FOLDER])
        # 3D Slicer takes a label's value for its number.
        numbers = (mask.clip(max=classes) for mask in masks) if file_format == "nifti" else masks
        stacks.write_stack(path, numbers, (len(frame_names), *first.shape), source)

    def _note(self, entry: JournalEntry) -> None:
        line = json.dumps(entry.model_dump(exclude_defaults=True)).encode() + b"\n"
        with self._journal.open("ab", buffering=0) as journal:
            end = journal.tell()
            if journal.write(line) != len(line):
                journal.truncate(end)  # half a line would spoil the next one too
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(self._journal))

    def _paths(self, name: str) -> dict[str, Path]:
        return {kind: self.path / kind / f"{name}.png" for kind in KINDS} | {
            outputs.GRAPHS: self.path / outputs.GRAPHS / f"{name}{outputs.GRAPH_ENDING}",
            MASKS_FOLDER: self.path / self._masks_folder / f"{name}.png",
        }


@contextmanager
def open_output_folder(
    path: Path, run: Run, part: Part, kinds: Collection[str], overwrite: bool
) -> Iterator[OutputFolder]:
    """Raises InputError if another command is writing there, or if it holds other results."""
    journal = path / part.journal_name
    with ExitStack() as own_part:
        with locked(path, wait=True):
            record = _record_for(path, run, part, overwrite)
            _save_record(path, record)
            own_part.enter_context(locked(_lock_folder(journal)))
            journal.touch()
        try:
            yield OutputFolder(path, record, journal, kinds, overwrite)
        finally:
            with locked(path, wait=True):
                own_part.close()
                record = read_record(path) or record
                _save_record(path, record)
                if not any(path.glob(JOURNALS)):  # the last part to end
                    write_report(path, record)


def _lock_folder(journal: Path) -> Path:
    return journal.with_name(f".{journal.stem}")


def _is_running(journal: Path) -> bool:
    return is_locked(_lock_folder(journal))


def _record_for(folder: Path, run: Run, part: Part, overwrite: bool) -> Record:
    refuse_to_replace_summaries(folder)
    earlier = read_record(folder)
    if earlier is None:
        return Record(**run.model_dump())
    is_same_run = earlier.identity == run.identity
    other_parts = {
        Part(number, part.total).journal_name for number in range(part.total) if number != part.number
    }
    for journal in filter(_is_running, folder.glob(JOURNALS)):
        if not is_same_run or journal.name not in other_parts:
            raise InputError(f"Another run is writing to {folder}. Wait for it to end, or stop it.")
    has_masks = any((folder / earlier.masks_folder).glob("*.png"))
    if has_masks and earlier.settings.get("format") != run.settings.get("format"):
        raise InputError(f"{folder} holds masks in another --format. Choose another output folder.")
    if has_masks and not is_same_run and not overwrite:
        raise InputError(
            f"{folder} holds results of another model or other settings. "
            "Choose another output folder, or pass --overwrite."
        )
    return earlier.continued_by(run)


def _save_record(folder: Path, record: Record) -> None:
    """`record` has the journals merged in, so those of parts that have ended can go."""
    write_json(folder / RECORD_FILE, record.model_dump())
    write_table(folder, record)
    for journal in list(folder.glob(JOURNALS)):
        if not _is_running(journal):
            shutil.rmtree(_lock_folder(journal), ignore_errors=True)
            journal.unlink()
    if not any(folder.glob(JOURNALS)):
        for kind in FOLDERS:
            clear_leftovers(folder / kind)
