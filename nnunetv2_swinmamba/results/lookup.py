"""Finding what `predict` recorded of a mask, for the commands that only read its folder."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path

from nnunetv2_swinmamba.files.names import FRAME_SUFFIX, stem
from nnunetv2_swinmamba.results.masks import by_file
from nnunetv2_swinmamba.results.migration import OLD_RECORD, OldFolder, record_within
from nnunetv2_swinmamba.results.records import MASKS, Record, read_record, read_records


def masks_within(source: Path) -> Path:
    """Where the masks are, if this is a results folder; otherwise itself."""
    return source / MASKS if (source / MASKS).is_dir() else source


def records_in(folder: Path) -> Iterator[Record]:
    """Whichever release wrote them."""
    if not (folder / OLD_RECORD).exists():
        return read_records(folder)
    old = OldFolder(folder)
    return filter(None, map(old.record, old.names))


class RecordFinder:
    """Keep one for all of a command's masks: neighbours share what is read."""

    def __init__(self) -> None:
        self._old_folder = cache(OldFolder)
        self._parts = lru_cache(maxsize=2)(self._read_parts)

    def __call__(self, mask: Path) -> Record | None:
        """The record, with only this file's frames. None for a mask that is not from `predict`."""
        mask = mask.resolve()
        if mask.parent.name == MASKS:
            for name in (stem(mask), FRAME_SUFFIX.sub("", stem(mask))):
                if record := self._parts(mask.parents[1], name).get(f"{MASKS}/{mask.name}"):
                    return record
        return record_within(mask)

    def _read_parts(self, folder: Path, name: str) -> dict[str, Record]:
        if (folder / OLD_RECORD).exists():
            record = self._old_folder(folder).record(name)
        else:
            path = folder / Record(name=name).path
            record = read_record(path) if path.exists() else None
        return by_file(record) if record and record.command == "predict" else {}


def makers_of(record: Record) -> list[str]:
    """For each frame from `predict`, the model, settings and release in words."""
    if not (run := record.run):
        return []
    model = Path(run.model.source).name
    return [
        f"{run.short_name(frame.release)} ({model}, {run.settings}, release {frame.release})"
        for frame in record.frames
    ]


def mix_of(makers: Iterable[str]) -> str:
    """Empty unless there are several. A model that was moved is still the same."""
    counts: Counter[str] = Counter()
    in_words = {}
    for maker in makers:
        short_name = maker.split()[0]
        counts[short_name] += 1
        in_words[short_name] = maker
    shares = "; ".join(f"{count} from {in_words[name]}" for name, count in counts.items())
    return f"mixes the masks of several models, settings or releases: {shares}." if len(counts) > 1 else ""
