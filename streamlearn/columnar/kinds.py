"""What a value was in its format."""

import enum


class Kind(enum.IntEnum):
    """What a value was in its format. A format without types, such as CSV, has only strings.

    >>> Kind.NUMBER.value
    1
    """

    STRING = 0
    NUMBER = 1
    BOOL = 2
    ITEM = 3
    """One string of a list of strings."""


# Plain numbers, which numpy compares faster.
STRING, NUMBER, BOOL, ITEM = (kind.value for kind in Kind)
