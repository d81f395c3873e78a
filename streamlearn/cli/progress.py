"""Shows how far compiling and reading have got: as a bar in a terminal, or else in the log."""

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator

from streamlearn.cli.compilation import Compilation
from streamlearn.runtime.status import Statuses

log = logging.getLogger("streamlearn")
_SECONDS_BETWEEN_FRAMES = 0.1
_SECONDS_BETWEEN_LINES = 5


def showing_progress(
    statuses: Statuses, compilation: Compilation, has_bar: bool
) -> contextlib.AbstractContextManager[None]:
    def log_the_compiling() -> None:
        if (share := compilation.share_done()) is not None:
            log.info("Compiling: about %d%% done.", 100 * share)

    if has_bar:
        return _bar(statuses, compilation)
    return _repeating(log_the_compiling, _SECONDS_BETWEEN_LINES)


@contextlib.contextmanager
def _bar(statuses: Statuses, compilation: Compilation) -> Iterator[None]:
    from rich import progress
    from rich.console import Console

    columns = progress.SpinnerColumn(), progress.BarColumn(), progress.TaskProgressColumn()
    details = progress.TextColumn("{task.description}", markup=False), progress.TimeElapsedColumn()
    bar = progress.Progress(
        *columns, *details, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    task = bar.add_task("starting", total=None)

    def refresh() -> None:
        running = list(statuses.values())
        read = sum(s.pipeline.counts.read for s in running if s.pipeline and s.pipeline.reads_input)
        description, share = "compiling", compilation.share_done()
        if share is None:
            description = f"{read:,} records"
            share = running[0].source.progress() if running and running[0].source else None
        bar.update(task, description=description, completed=share or 0)
        bar.tasks[0].total = None if share is None else 1

    with bar, _repeating(refresh, _SECONDS_BETWEEN_FRAMES):
        yield


@contextlib.contextmanager
def _repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            action()

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        done.set()
