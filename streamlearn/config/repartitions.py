"""Where each transform runs under `scale: shared`."""

from collections.abc import Sequence
from typing import NamedTuple

from streamlearn.contracts.transform import BatchTransform
from streamlearn.text.folding import fold


class Repartition(NamedTuple):
    """Events are sent to the partition of their key, where these transforms run."""

    key: tuple[str, ...]
    """With no fields, all go to one partition."""
    transforms: list[int]


def key_of(transform: object) -> tuple[str, ...] | None:
    """None if any partition can run it. Every partition has the whole of each table."""
    if not isinstance(transform, BatchTransform):
        return ()
    if transform.uses_table or (transform.keys is None and not transform.counts()):
        return None
    return tuple(transform.keys or ())


def repartitions(transforms: Sequence[object]) -> list[Repartition]:
    """In the order that an event takes. The first is none: it is where the input is read."""
    stops = [Repartition((), [])]
    stop_of: list[int] = []
    for number, transform in enumerate(transforms):
        earlier = list(zip(transforms, stop_of, strict=False))
        first = max((at for other, at in earlier if _must_follow(transform, other)), default=0)
        key = key_of(transform)
        if key is not None:
            # A key that is derived has to be known before the event is sent.
            known = max((at for other, at in earlier if _may_give(other, key)), default=0)
            later = range(max(first, known + 1), len(stops))
            first = next((at for at in later if _is_same(stops[at].key, key)), len(stops))
            stops += [Repartition(key, [])] * (first == len(stops))
        stops[first].transforms.append(number)
        stop_of.append(first)
    return stops


def _is_same(one: Sequence[str], other: Sequence[str]) -> bool:
    return list(map(fold, one)) == list(map(fold, other))


def _may_give(transform: object, names: Sequence[str]) -> bool:
    if not isinstance(transform, BatchTransform):
        return bool(names)
    return not transform.gives.keys().isdisjoint(names)


def _must_follow(transform: object, other: object) -> bool:
    """Whether the order of the two matters. One of river's kind may read and give anything."""
    if not (isinstance(transform, BatchTransform) and isinstance(other, BatchTransform)):
        return True
    return _may_give(other, [*transform.reads, *transform.gives]) or _may_give(
        transform, list(other.reads)
    )
