"""Works out where a Kafka source starts, from its checkpoint, its group and its journal."""

import logging
import re
import secrets
from dataclasses import asdict, dataclass, field, replace

from streamlearn.aliases import JsonObject
from streamlearn.connectors.kafka.client import Partition
from streamlearn.connectors.kafka.journal import JournalEntry
from streamlearn.contracts.errors import StreamlearnError

log = logging.getLogger("streamlearn")
_NOTE_PREFIX = "streamlearn:"
_WAYS_OUT = "Restore the matching state folder, or start over with --fresh."
Committed = dict[Partition, tuple[int, str]]


@dataclass
class Progress:
    """A source's position. `run` tells this line of checkpoints from any other in the group."""

    offsets: dict[Partition, int]
    run: str = field(default_factory=lambda: secrets.token_hex(6))
    batch: int = 0
    journal: int | None = None
    """Of a claim, or of an entry up to `batch`. Those after `batch` come later."""
    topic_ids: dict[str, str] = field(default_factory=dict)
    gone: dict[str, int] = field(default_factory=dict)
    """For a topic that was made again: the last batch that read the old one."""

    @classmethod
    def from_json(cls, saved: JsonObject) -> "Progress":
        offsets = {(topic, number): at for topic, number, at in saved["offsets"]}
        return cls(
            offsets,
            saved["run"],
            saved["batch"],
            saved["journal"],
            dict(saved.get("topic_ids", {})),
            dict(saved.get("gone", {})),
        )

    def to_json(self) -> JsonObject:
        return asdict(replace(self, offsets={})) | {
            "offsets": [[*partition, at] for partition, at in sorted(self.offsets.items())]
        }

    @property
    def note(self) -> str:
        """The metadata of committed offsets. A client may read stray bytes after its end mark."""
        return f"{_NOTE_PREFIX}{self.run}:{self.batch};"


def first_progress(
    defaults: dict[Partition, int], committed: Committed, group: str, is_fresh: bool
) -> Progress:
    """With no checkpoint. Offsets that another program left in the group are honoured."""
    if is_fresh:
        return Progress(defaults)
    if any(note.startswith(_NOTE_PREFIX) for _, note in committed.values()):
        raise StreamlearnError(
            f"The group {group!r} has already processed records, but the state folder has no "
            f"checkpoint. {_WAYS_OUT} That reads the topic again from `start`."
        )
    return Progress(defaults | {partition: offset for partition, (offset, _) in committed.items()})


def check_offsets(
    progress: Progress,
    bounds: dict[Partition, tuple[int, int]],
    topic_ids: dict[str, str],
    skips_gaps: bool,
) -> set[str]:
    """Starts new partitions from their beginning, and refuses to pass over lost records.

    Returns the topics that have been deleted and made again.
    """
    recreated = {
        topic for topic, saved in progress.topic_ids.items() if topic_ids.get(topic, saved) != saved
    }
    for topic in sorted(recreated):
        _note_gap(
            f"{topic} was deleted and recreated, so its saved offsets mean nothing",
            "its start",
            skips_gaps,
        )
    progress.topic_ids = topic_ids
    progress.offsets = {
        partition: at for partition, at in progress.offsets.items() if partition[0] not in recreated
    }
    for partition, (first, end) in bounds.items():
        offset = progress.offsets.setdefault(partition, first)
        if first <= offset <= end:
            continue
        name = f"{partition[0]}:{partition[1]}"
        problem = f"{name} ends at offset {end}, before the saved {offset}: it was recreated or cut"
        if offset < first:
            problem = f"{name} has lost {first - offset} needed offsets, {offset} to {first - 1}"
            problem += ", to retention or deletion"
        _note_gap(problem, first, skips_gaps)
        progress.offsets[partition] = first
    for partition in progress.offsets.keys() - bounds.keys():
        if not skips_gaps:
            raise StreamlearnError(
                f"{partition[0]} has lost partition {partition[1]}: it was recreated. {_WAYS_OUT}"
            )
        del progress.offsets[partition]
    return recreated


def _note_gap(problem: str, way_on: object, skips_gaps: bool) -> None:
    if not skips_gaps:
        raise StreamlearnError(
            f"{problem}. To go on from {way_on}, set the source's `on_gap: skip`."
        )
    log.warning("%s. Going on from %s (on_gap: skip).", problem, way_on)


def _batch_in(note: str, run: str, expected: int) -> int | None:
    match = re.match(rf"{_NOTE_PREFIX}{run}:(\d+)([;\0]?)", note)
    if match is None:
        return None
    # A note of format 1 has no end mark, so librdkafka may have read stray digits after it.
    return expected if not match[2] and match[1].startswith(str(expected)) else int(match[1])


def check_journal(
    progress: Progress,
    entries: list[JournalEntry],
    committed: Committed,
    is_whole: bool,
    skips_gaps: bool,
) -> list[JournalEntry]:
    """The entries to replay. `is_whole` says that the journal still reaches back to `progress`."""
    if any(entry.run != progress.run for entry in entries):
        raise StreamlearnError(
            f"This group has since been run from another state folder. {_WAYS_OUT}"
        )
    entries = [entry for entry in entries if entry.batch > progress.batch]
    notes = [note for _, note in committed.values()]
    batches = [_batch_in(note, progress.run, progress.batch + len(entries)) for note in notes]
    done = max((batch for batch in batches if batch is not None), default=None)
    if done is not None and done < progress.batch and not entries:
        raise StreamlearnError(
            f"The checkpoint is at batch {progress.batch}, ahead of the {done} that Kafka holds as "
            f"committed. {_WAYS_OUT}"
        )
    if any(not note.startswith(_NOTE_PREFIX) for note in notes) and progress.batch:
        log.warning("The group's offsets were changed from outside. The checkpoint's are used.")
    expected = list(range(progress.batch + 1, progress.batch + 1 + len(entries)))
    is_short = (
        done > progress.batch + len(entries) if done is not None else not (is_whole or entries)
    )
    if [entry.batch for entry in entries] != expected or is_short:
        problem = "The journal does not hold every batch committed since the checkpoint"
        if not skips_gaps:
            raise StreamlearnError(
                f"{problem}: its retention has passed, or it was recreated. Restore a newer "
                "checkpoint, or set the source's `on_gap: skip` to accept repeated outputs."
            )
        log.warning("%s, so some outputs may be repeated (on_gap: skip).", problem)
        progress.batch = max(progress.batch, done or 0, *(entry.batch for entry in entries))
        return []
    return entries
