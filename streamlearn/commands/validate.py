"""The part of checking a config that needs a look at its data."""

from streamlearn.commands.data_files import chunks_of
from streamlearn.config.deployment import Deployment
from streamlearn.connectors.files.source import FileSource
from streamlearn.contracts.context import Context
from streamlearn.pipeline.filter import Filter

_RECORDS = 1000


def check_needed_fields(deployment: Deployment) -> None:
    """If the source is a file that is already there, it must have what the expressions read."""
    source = deployment.source.build() if deployment.source and deployment.needed_fields else None
    if not (isinstance(source, FileSource) and source.path.is_file()):
        return
    source.follow = False
    context = Context(
        deployment.folder, expected=deployment.expectations(), formats=deployment.formats
    )
    fields = Filter(deployment)
    read = 0
    for chunk in chunks_of(source, context, _RECORDS):
        fields.note_fields(chunk, read)
        read += len(chunk)
    fields.finish(read)
