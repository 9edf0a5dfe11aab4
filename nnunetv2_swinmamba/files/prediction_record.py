"""The record in `predict`'s output folder: which model made each mask, from what, and which files failed.

A running command appends to a journal, one line for each mask or failure, and merges it into the record
when it ends. The two together are true after a kill at any moment.
"""

import json
from collections.abc import Collection
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from nnunetv2_swinmamba.errors import InputError, some_of
from nnunetv2_swinmamba.files.json_files import read_json_as
from nnunetv2_swinmamba.files.stamps import stamp_of

RECORD_FILE, MASKS_FOLDER = "prediction.json", "masks"
FRAMES_FOLDER = "frames"  # has the PNG masks when MASKS_FOLDER has stacks
JOURNALS = "prediction.*.jsonl"


class ModelFacts(BaseModel):
    source: str
    trainer: str
    folds: list[str]
    sha256: str
    classes: list[str] = []  # if there are several


class MaskFacts(BaseModel):
    scale: float
    confidence: float
    doubts: list[str]
    vessel_share: float
    measurements: list[dict[str, Any]] = []  # a row for each class


class Run(BaseModel):
    """A model with its settings, and the masks that it made."""

    model: ModelFacts
    settings: dict[str, Any]
    device: str
    backend: str
    versions: dict[str, str]
    masks: dict[str, str] = {}  # from a mask's file name to its source

    @property
    def masks_folder(self) -> str:
        return FRAMES_FOLDER if "format" in self.settings else MASKS_FOLDER

    @property
    def identity(self) -> str:
        """Equal for runs that give the same masks."""
        return json.dumps([self.model.sha256, self.settings])


class JournalEntry(BaseModel):
    """Either a mask, announced just before it takes its place, or the cause of a failure."""

    source: str
    mask: str = ""
    stamp: str = ""
    facts: MaskFacts | None = None
    keeps_measurements: bool = False
    cause: str = ""
    is_refusal: bool = False


class Record(Run):
    failed: dict[str, str] = {}  # from a source to the cause
    refused: list[str] = []  # those of them that are of the wrong kind
    facts: dict[str, MaskFacts] = {}  # by a mask's file name
    earlier: list[Run] = []  # other models or settings, some of whose masks have not been replaced

    def sources(self) -> dict[str, str]:
        """Of every mask, whichever run made it."""
        return {mask: source for run in (*self.earlier, self) for mask, source in run.masks.items()}

    def continued_by(self, run: Run) -> "Record":
        """The record with `run` as the current one."""
        runs = [*self.earlier, Run(**self.model_dump())]
        own_masks = next((each.masks for each in runs if each.identity == run.identity), {})
        return Record(
            **run.model_dump(exclude={"masks"}),
            masks=own_masks,
            failed=self.failed,
            refused=self.refused,
            facts=self.facts,
            earlier=[each for each in runs if each.identity != run.identity and each.masks],
        )


def read_record(folder: Path) -> Record | None:
    """The record with all journals merged in, and without masks that are gone. None if there is none."""
    if not (folder / RECORD_FILE).is_file():
        return None
    # Journals first: a part that ends meanwhile has then moved its entries into the record.
    entries = [entry for journal in sorted(folder.glob(JOURNALS)) for entry in _entries(journal)]
    try:
        record = read_json_as(folder / RECORD_FILE, Record)
    except InputError:
        raise InputError(f"{folder / RECORD_FILE} is not a record of ours, or is damaged.") from None
    refused = set(record.refused)
    for entry in entries:
        if entry.cause:
            record.failed[entry.source] = entry.cause
            (refused.add if entry.is_refusal else refused.discard)(entry.source)
        elif stamp_of(folder / record.masks_folder / entry.mask) == entry.stamp:
            for run in record.earlier:
                run.masks.pop(entry.mask, None)
            record.masks[entry.mask] = entry.source
            record.failed.pop(entry.source, None)
            if entry.facts:
                # A run that only adds pictures to a mask leaves its measurements as they are.
                earlier = record.facts.get(entry.mask)
                if earlier and entry.keeps_measurements:
                    entry.facts.measurements = earlier.measurements
                record.facts[entry.mask] = entry.facts
    record.refused = sorted(refused & record.failed.keys())
    for run in (record, *record.earlier):
        run.masks = {
            mask: run.masks[mask] for mask in run.masks if (folder / run.masks_folder / mask).exists()
        }
    record.earlier = [run for run in record.earlier if run.masks]
    record.facts = {mask: record.facts[mask] for mask in record.sources() if mask in record.facts}
    return record


def masks_within(source: Path) -> Path:
    """Where the masks are, if this is an output folder of `swinmamba predict`; otherwise itself."""
    is_stacked = (
        (source / FRAMES_FOLDER).is_dir()
        and (record := read_record(source))
        and record.masks_folder != MASKS_FOLDER
    )
    masks = source / (FRAMES_FOLDER if is_stacked else MASKS_FOLDER)
    return masks if masks.is_dir() else source


def _entries(journal: Path) -> list[JournalEntry]:
    try:
        *lines, _cut_short_or_empty = journal.read_bytes().split(b"\n")
        return [JournalEntry(**json.loads(line)) for line in lines]
    except FileNotFoundError:
        return []
    except (ValidationError, json.JSONDecodeError) as error:
        raise InputError(f"{journal} is damaged. Delete it, and run `swinmamba predict` again.") from error


def check_made_by_one_run(record: Record, masks: Collection[Path]) -> None:
    """Refuse masks of one output folder whose mean score would belong to no one model."""
    folder, names = next(iter(masks)).parent, {mask.name for mask in masks}
    makers = [run for run in (record, *record.earlier) if not names.isdisjoint(run.masks)]
    remedy = "Run `swinmamba predict --overwrite` on all its images, or predict into a new folder."
    if len(makers) > 1:
        shares = (f"{len(names & run.masks.keys())} from {run.model.source} {run.settings}" for run in makers)
        raise InputError(
            f"{folder} mixes the masks of several models or settings: {'; '.join(shares)}. {remedy}"
        )
    if unlisted := [name for name in sorted(names - record.sources().keys()) if stamp_of(folder / name)]:
        raise InputError(f"{folder} holds masks whose model is not recorded: {some_of(unlisted)}. {remedy}")
