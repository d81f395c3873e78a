"""Works out where a Kafka source starts, from its checkpoint, its group and its journal."""

import logging
import secrets
from dataclasses import dataclass, field

from streamlearn.aliases import JsonObject
from streamlearn.connectors.kafka.client import Lane
from streamlearn.connectors.kafka.journal import Entry
from streamlearn.contracts.errors import StreamlearnError

log = logging.getLogger("streamlearn")
_NOTE_PREFIX = "streamlearn:"
_WAYS_OUT = "Restore the matching state folder, or start over with --fresh."
Committed = dict[Lane, tuple[int, str]]


@dataclass
class Progress:
    """A source's position. `run` tells this line of checkpoints from any other in the group."""

    offsets: dict[Lane, int]
    run: str = field(default_factory=lambda: secrets.token_hex(6))
    batch: int = 0
    journal: int | None = None
    """No entry after `batch` is below this offset."""

    @classmethod
    def from_json(cls, saved: JsonObject) -> "Progress":
        offsets = {(topic, partition): at for topic, partition, at in saved["offsets"]}
        return cls(offsets, saved["run"], saved["batch"], saved["journal"])

    def to_json(self) -> JsonObject:
        return vars(self) | {"offsets": [[*lane, at] for lane, at in sorted(self.offsets.items())]}

    @property
    def note(self) -> str:
        """The metadata of committed offsets."""
        return f"{_NOTE_PREFIX}{self.run}:{self.batch}"


def first_progress(
    defaults: dict[Lane, int], committed: Committed, group: str, is_fresh: bool
) -> Progress:
    """With no checkpoint. Offsets that another program left in the group are honoured."""
    if is_fresh:
        return Progress(defaults)
    if any(note.startswith(_NOTE_PREFIX) for _, note in committed.values()):
        raise StreamlearnError(
            f"The group {group!r} has already processed records, but the state folder has no "
            f"checkpoint. {_WAYS_OUT} That reads the topic again from `start`."
        )
    return Progress(defaults | {lane: offset for lane, (offset, _) in committed.items()})


def check_offsets(
    progress: Progress, bounds: dict[Lane, tuple[int, int]], skips_gaps: bool
) -> None:
    """Starts new partitions from their beginning, and refuses to pass over lost records."""
    for lane, (first, end) in bounds.items():
        offset = progress.offsets.setdefault(lane, first)
        name = f"{lane[0]}:{lane[1]}"
        if first <= offset <= end:
            continue
        problem = f"{name} ends at offset {end}, before the saved {offset}: it was recreated or cut"
        if offset < first:
            problem = f"{name} has lost {first - offset} needed offsets, {offset} to {first - 1}"
            problem += ", to retention or deletion"
        if not skips_gaps:
            raise StreamlearnError(
                f"{problem}. To go on from {first}, set the source's `on_gap: skip`."
            )
        log.warning("%s. Going on from %d (on_gap: skip).", problem, first)
        progress.offsets[lane] = first
    for lane in progress.offsets.keys() - bounds.keys():
        if not skips_gaps:
            raise StreamlearnError(
                f"{lane[0]} has lost partition {lane[1]}: it was recreated. {_WAYS_OUT}"
            )
        del progress.offsets[lane]


def check_journal(
    progress: Progress, entries: list[Entry], committed: Committed, is_whole: bool, skips_gaps: bool
) -> list[Entry]:
    """The entries to replay. `is_whole` says that the journal still reaches back to `progress`."""
    if any(entry.run != progress.run for entry in entries):
        raise StreamlearnError(
            f"This group has since been run from another state folder. {_WAYS_OUT}"
        )
    entries = [entry for entry in entries if entry.batch > progress.batch]
    prefix = f"{_NOTE_PREFIX}{progress.run}:"
    notes = [note for _, note in committed.values()]
    done = max((int(n.removeprefix(prefix)) for n in notes if n.startswith(prefix)), default=None)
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
