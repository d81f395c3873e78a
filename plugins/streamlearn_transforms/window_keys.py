"""The keys of a window's steps, and their way from an event to its label."""

from collections.abc import Iterable

import numpy as np

from streamlearn import Array, Events, Series, Strings, kernel

_WORD = 8
_NO_KEYS = np.zeros((0, 2), np.int64)


@kernel
def _mixed(keys: Array, part: Array) -> Array:
    """A key is missing, with 0 for its second number, if any of its parts is."""
    mixed = np.empty((len(part), 2), np.int64)
    for row in range(len(part)):
        first, second = 1, 1
        if len(keys):
            first, second = keys[row, 0], keys[row, 1]
        is_present = second != 0 and part[row, 1] != 0
        mixed[row, 0] = first * 0x2545F4914F6CDD1D + part[row, 0]
        mixed[row, 1] = (second * 0x2545F4914F6CDD1D + part[row, 1]) | 1 if is_present else 0
    return mixed


def keys_of(parts: Iterable[Series], size: int) -> Array:
    """Two numbers for each step. With no parts, all steps share one key."""
    keys = _NO_KEYS
    for part in parts:
        keys = _mixed(keys, part.digests())
    return np.ones((size, 2), np.int64) if keys is _NO_KEYS else keys


@kernel
def _notes_of(keys: Array, lateness: Array) -> tuple[Array, Array]:
    """An event's note is its key, followed by its lateness if it was late."""
    words = np.empty(3 * len(keys), np.int64)
    offsets = np.zeros(len(keys) + 1, np.int64)
    count = 0
    for step in range(len(keys)):
        words[count], words[count + 1] = keys[step, 0], keys[step, 1]
        words[count + 2] = np.float64(lateness[step]).view(np.int64)
        count += 3 if lateness[step] > 0 else 2
        offsets[step + 1] = _WORD * count
    return words[:count], offsets


@kernel
def _read_notes(
    words: Array, offsets: Array, is_predicted: Array, times: Array
) -> tuple[Array, Array]:
    keys = np.zeros((len(times), 2), np.int64)
    filed_at = times.copy()
    for step in range(len(times)):
        first, stop = offsets[step] // _WORD, offsets[step + 1] // _WORD
        if stop > first:
            keys[step, 0], keys[step, 1] = words[first], words[first + 1]
        if stop > first + 2 and not is_predicted[step]:
            filed_at[step] -= np.int64(words[first + 2]).view(np.float64)
    return keys, filed_at


def with_their_events(keys: Array, events: Events) -> tuple[Array, Array]:
    """A label goes under its event's key, and as early as it would be had that been on time."""
    words, offsets = _notes_of(
        keys, np.zeros(events.times.size) if events.lateness is None else events.lateness
    )
    notes = events.carry(Strings(words.view(np.uint8), offsets))
    return _read_notes(notes.data.view(np.int64), notes.offsets, events.predict, events.times)
