"""Owning a results folder. One command does at a time, or the parts of one command do."""

import logging
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from pathlib import Path

from tqdm import tqdm

from nnunetv2_swinmamba.errors import InputError, raise_all
from nnunetv2_swinmamba.files.atomic import clear_leftovers
from nnunetv2_swinmamba.files.locks import is_locked, locked
from nnunetv2_swinmamba.files.names import folded, output_names
from nnunetv2_swinmamba.results import migration, summaries
from nnunetv2_swinmamba.results.driver import Driver
from nnunetv2_swinmamba.results.masks import is_untouched
from nnunetv2_swinmamba.results.records import (
    OVERLAYS,
    RECORDS,
    Record,
    read_record,
    read_records,
    write_record,
)
from nnunetv2_swinmamba.results.update import Update
from nnunetv2_swinmamba.results.workers import Workers

logger = logging.getLogger(__name__)

_PART_PREFIX = ".swinmamba-part-"  # of the folder with a part's lock and drafts
_SHOWING_THE_IMAGE = ("overlay", "full_overlay", "windows")


class ResultsFolder:
    """`blank` is what the command would record of an input whose turn has not come.

    Several jobs may share the inputs. This one has the share `part` of `parts`.
    """

    def __init__(self, path: Path, blank: Record, overwrite: bool, part: int = 0, parts: int = 1) -> None:
        self.path = path
        self.blank = blank
        self.overwrite = overwrite
        self.part = part
        self.parts = parts
        self.drafts = self._folder_of(part)

    def fill(
        self, sources: Collection[Path], update_for: Callable[[Path, Record], Update], workers: Workers
    ) -> int:
        """Give each of this part's sources its turn, and rebuild the tables and the report.

        Returns:
            The number of their masks.

        Raises:
            InputError: The folder is another run's, or some sources failed, which it names at the end.
        """
        driver = Driver(workers)
        own = sorted(sources)[self.part :: self.parts]
        with ExitStack() as own_part, workers:
            with locked(self.path, wait=True):
                names = self._claim(sources)
                own_part.callback(shutil.rmtree, self.drafts, ignore_errors=True)
                own_part.enter_context(locked(self.drafts))
                summaries.write_overview(self.path)  # if this run is killed, that says what is missing
            bar = tqdm(own, self.blank.command.capitalize(), unit="file", disable=None)
            try:
                driver.run((update_for(source, self._record(names[source])) for source in bar), len(own))
            except KeyboardInterrupt:
                with locked(self.path, wait=True):
                    summaries.write_overview(self.path)
                raise
            count = driver.masks
            with locked(self.path, wait=True):
                if self._running_parts() == {self.drafts}:  # the last to end
                    driver.run(self._outdated(), len(sources))
                    summaries.write_details(self.path)
                    clear_leftovers(self.path / RECORDS)
                for warning in summaries.write_overview(self.path):
                    logger.warning("%s %s", self.path, warning)
                own_part.close()
        raise_all(f"{self.path} has the results of {count} masks, but these files failed:", driver.problems)
        return count

    def _record(self, name: str) -> Record:
        return read_record(self.path / Record(name=name).path)

    def _folder_of(self, number: int) -> Path:
        run = self.blank.run.short_name(self.blank.run.release) if self.blank.run else self.blank.command
        return self.path / f"{_PART_PREFIX}{number}-of-{self.parts}-{run}"

    def _running_parts(self) -> set[Path]:
        """What killed parts have left is removed."""
        for folder in list(self.path.glob(f"{_PART_PREFIX}*")):
            if not is_locked(folder):
                shutil.rmtree(folder, ignore_errors=True)
        return set(filter(is_locked, self.path.glob(f"{_PART_PREFIX}*")))

    def _claim(self, sources: Collection[Path]) -> dict[Path, str]:
        """Each source gets its name and a record, so that every part knows what the others owe."""
        other_parts = set(map(self._folder_of, range(self.parts))) - {self.drafts}
        if self._running_parts() - other_parts:
            raise InputError(f"Another run is writing to {self.path}. Wait for it to end, or stop it.")
        if self.blank.command == "predict":
            summaries.refuse_to_replace(self.path)
            migration.migrate(self.path)
        elif (self.path / migration.OLD_RECORD).exists():
            raise InputError(f"{self.path} belongs to `swinmamba predict`. Choose another output folder.")
        else:
            migration.clear_old_measurements(self.path)
            summaries.refuse_to_replace(self.path)
        settled = self._take_over_records()
        taken = {folded(name): name for name in settled.values()}
        names = {}
        for source, name in output_names(sources, settled).items():
            names[source] = taken.get(folded(name), name)
            if folded(name) not in taken:
                write_record(self.path, self.blank.model_copy(update={"name": name, "source": str(source)}))
        return names

    def _take_over_records(self) -> dict[Path, str]:
        """The names that sources have here. `measure` starts anew, and `predict` goes on."""
        settled = {}
        overlays = set()
        for record in read_records(self.path):
            self._check(record)
            settled[Path(record.source)] = record.name
            overlays.add(record.overlays)
        if self.blank.command == "measure":
            for record in read_records(self.path):
                for file in (*record.files(), record.path):
                    (self.path / file).unlink(missing_ok=True)
            return {}
        self.blank.overlays = self.blank.overlays or next(filter(overlays.__contains__, OVERLAYS), "small")
        if self.blank.overlays == "none" and overlays - {"none"}:
            for record in read_records(self.path):
                for frame in record.frames:
                    for product in set(frame.products).intersection(_SHOWING_THE_IMAGE):
                        (self.path / frame.path_of(product)).unlink(missing_ok=True)
                write_record(self.path, record.model_copy(update={"overlays": "none"}))
        return settled

    def _check(self, record: Record) -> None:
        if record.command != self.blank.command:
            raise InputError(
                f"{self.path} belongs to `swinmamba {record.command}`. Choose another output folder."
            )
        is_other_run = record.run and self.blank.run and record.run.identity != self.blank.run.identity
        if is_other_run and not self.overwrite and record.editable_in(self.path):
            raise InputError(
                f"{self.path} holds results of another model or other settings. "
                "Choose another output folder, or pass --overwrite, which also replaces edited masks."
            )

    def _outdated(self) -> Iterator[Update]:
        """An edit counts even if its image was not among this command's inputs."""
        for record in read_records(self.path):
            update = Update(self.path, self.drafts, record)
            is_outdated = any(
                update.needs_measuring(frame)
                or (record.overlays == "none" and update.lacks(frame, "preview"))
                for frame in record.frames
            )
            if record.masks() and not record.failure and (is_outdated or not is_untouched(self.path, record)):
                yield update
