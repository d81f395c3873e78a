"""The host's side of a source."""

from collections.abc import Callable, Iterable, Sequence

from streamlearn.aliases import Json
from streamlearn.contracts.chunk import Chunk
from streamlearn.contracts.posts import Post, Refuse
from streamlearn.contracts.source import Source

_TAKES_NO_POSTS = "it needs a source that can be written to, such as Kafka, or `type: http`."


class HostedSource:
    """Has each method of the protocols in `source.py`: the source's, or one that does nothing."""

    def __init__(self, source: Source) -> None:
        def method(name: str, result: Json = None) -> Json:
            return getattr(source, name, lambda *_: result)

        self.source = source
        self.open = source.open
        self.read = source.read
        self.close = source.close
        self.replays = hasattr(source, "replay")
        self.only_takes_posts: bool = getattr(source, "only_takes_posts", False)
        self.start: Callable[[], Json] = method("start")
        self.replay: Callable[[], Iterable[Chunk]] = method("replay", ())
        self.commit: Callable[[Chunk], None] = method("commit")
        self.prepare: Callable[[], int] = method("prepare", 0)
        self.acknowledge: Callable[[Json], None] = method("acknowledge")
        self.cannot_lead: Callable[[], str | None] = method("cannot_lead")
        self.cannot_merge: Callable[[Source], str | None] = method("cannot_merge")
        self.with_labels: Callable[[Source], Source | None] = method("with_labels")
        self.cannot_take_posts: Callable[[], str | None] = method(
            "cannot_take_posts", None if hasattr(source, "post") else _TAKES_NO_POSTS
        )
        self.post: Callable[[Sequence[Post], Refuse], None] = method("post")
        self.progress: Callable[[], float | None] = method("progress")
        self.lag: Callable[[], int | None] = method("lag")
        self.problem: Callable[[], str | None] = method("problem")
        self.is_idle: Callable[[], bool] = getattr(source, "is_idle", lambda: not self.lag())
