"""State that a checkpoint need not write again."""

from collections.abc import Callable

from streamlearn.aliases import State


class Frozen:
    """A large piece of what `get_state` returns, which will never change.

    Return the same object each time, and checkpoints store it once. After that it takes no
    memory, and `get` reads it back. `set_state` is given a `Frozen` in the same place.

    >>> Frozen({"rows": [1, 2]}).get()
    {'rows': [1, 2]}
    """

    def __init__(self, state: State) -> None:
        self._load: Callable[[], State] = lambda: state
        self.place: object = None
        """For the host: where it is stored."""

    def get(self) -> State:
        return self._load()

    def move(self, place: object, load: Callable[[], State]) -> None:
        """For the host."""
        self.place = place
        self._load = load

    def __reduce__(self) -> tuple[object, ...]:
        return Frozen, (self.get(),)
