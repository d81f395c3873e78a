"""Gives columns back their own spelling, in what a model says of itself."""

import re
from collections.abc import Sequence
from dataclasses import replace

from streamlearn.contracts.batch import Feature
from streamlearn.contracts.description import Description


def as_spelled(description: Description, columns: Sequence[str]) -> Description:
    """A feature's name escapes some marks in its column's, which a reader has no use for."""
    names = {Feature.of(name, "number").name: name for name in columns}
    escaped = sorted((key for key, name in names.items() if key != name), key=len, reverse=True)
    if not escaped:
        return description
    pattern = re.compile("|".join(map(re.escape, escaped)))
    findings = [
        replace(own, condition=pattern.sub(lambda found: names[found[0]], own.condition))
        for own in description.findings
    ]
    return replace(description, findings=findings)
