"""Brings what an earlier release stored up to the present format."""

from streamlearn.aliases import State
from streamlearn.config.deployment import Deployment
from streamlearn.state import format_1, format_2


def migrate(saved: State, deployment: Deployment, models_only: bool) -> None:
    """A checkpoint or an export, in place. The config supplies what an old format did not record.

    With `models_only` the waiting events are not read, since an older checkpoint has let them go.
    """
    if saved["format"] == 1:
        format_1.upgrade(saved, deployment)
        saved["format"] = 2
    if saved["format"] == 2:
        format_2.upgrade(saved, reads_waiting=not models_only)
        saved["format"] = 3


def migrate_rollback(request: State) -> None:
    if request["format"] == 2:
        format_2.upgrade_learned(request["learned"])
