"""A run in a terminal: signals, progress and the closing figures."""

import json
import logging
import signal
import sys
import threading
from pathlib import Path

from streamlearn.cli.compilation import Compilation, on_both_cores
from streamlearn.cli.progress import showing_progress
from streamlearn.commands.compile import WarmUp
from streamlearn.commands.run import execute, seed_place
from streamlearn.config.deployment import Deployment
from streamlearn.config.own_files import check_targets
from streamlearn.contracts.errors import StreamlearnError
from streamlearn.contracts.sharing import TRAINER
from streamlearn.runtime.loop import RunOptions
from streamlearn.runtime.status import Statuses

log = logging.getLogger("streamlearn")
_SHOWN_FINDINGS = 5
_MOST_REJECTED = 0.1


def run_in_terminal(
    deployment: Deployment,
    compilation: Compilation,
    fresh: bool,
    from_state: str | None,
    summary_path: Path | None,
    report_path: Path | None,
    is_plain: bool,
    config_path: Path,
) -> None:
    options = RunOptions(fresh, seed_place(from_state))
    statuses = Statuses()
    outputs = [factory.options.get("path") for factory in deployment.sinks.values()]
    uses_stdout = "-" in (*outputs, str(summary_path))
    check_targets(deployment, summary_path, report_path, config=config_path)
    has_bar = is_plain and sys.stderr.isatty() and not (uses_stdout and sys.stdout.isatty())
    warm_up = WarmUp.of(deployment)
    compilation.expect(warm_up)
    with showing_progress(statuses, compilation, has_bar):
        if deployment.settings.takes_posts:
            # The first request would time out if it had to compile.
            warm_up.backwards().run()
        _stop_on_signals(options.stopping)
        summary = execute(deployment, options, statuses)
    if summary_path:
        _write(summary_path, json.dumps(summary, indent=2) + "\n")
    if report_path:
        from streamlearn.web.pages import report_page

        _write(report_path, report_page(deployment, statuses, summary))
    if is_plain:
        from streamlearn.cli.tables import show_models, show_summary

        stream = sys.stderr if uses_stdout else sys.stdout
        show_summary(summary, stream)
        whole = statuses.get(None) or statuses.get(TRAINER)
        if whole and (pipeline := whole.pipeline):
            show_models(pipeline.describe(_SHOWN_FINDINGS), stream)
    else:
        log.info("Done: %d records read, %d rejected.", summary["read"], summary["rejected"])
    if report_path:
        log.info("The report is in %s", report_path)
    _fail_if_many_were_rejected(statuses)


def compile_in_terminal() -> None:
    warm_up, has_bar = WarmUp.of_everything(), sys.stderr.isatty()
    with on_both_cores() as compilation, showing_progress(Statuses(), compilation, has_bar):
        compilation.expect(warm_up)
        warm_up.backwards().run()
    log.info("The fast paths are compiled.")


def _fail_if_many_were_rejected(statuses: Statuses) -> None:
    """Of what this process read, and only if the input has ended."""
    ended = [(s, s.pipeline) for s in statuses.values() if s.pipeline and s.has_ended]
    counts = [status.since_start(pipeline) for status, pipeline in ended]
    read, rejected = (sum(each[name] for each in counts) for name in ("read", "rejected"))
    if rejected > _MOST_REJECTED * read:
        reasons = (reason for _, pipeline in ended for reason in pipeline.summary()["rejections"])
        commonest = max(reasons, key=lambda reason: reason["count"])
        raise StreamlearnError(
            f"{rejected:,} of {read:,} records were rejected, which is over a tenth. The commonest "
            f"reason, as at {commonest['example']}"
        )


def _write(path: Path, text: str) -> None:
    if str(path) == "-":
        sys.stdout.write(text)
        return
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        raise StreamlearnError(f"Cannot write {path}: {error.strerror}") from None


def _stop_on_signals(stopping: threading.Event) -> None:
    """The first signal finishes the batch. A second ends the process at once, which is safe."""

    def stop(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # On a thread, because the interrupted code may be holding the event's own lock.
        threading.Thread(target=stopping.set).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
