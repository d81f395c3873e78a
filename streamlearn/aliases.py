"""Names for the values whose shape only their owner knows."""

from typing import Any

Json = Any
"""What `json.loads` can return."""
JsonObject = dict[str, Json]
"""A section of a config, a published record, or a summary."""
Record = dict[str, Any]
"""An input record as Python values, nested or flat."""
State = dict[str, Any]
"""What a `get_state` returns: JSON values, tuples, bytes and numeric arrays."""
X = dict[Any, Any]
"""A record as river's methods take it: values by feature name."""
Y = Any
"""A class, or the target of a regression."""
