"""Records as a Python caller has them."""

from collections.abc import Iterable, Mapping

from streamlearn.aliases import Json


def records_in(records: Iterable[object]) -> list[Json]:
    if isinstance(records, (dict, Mapping)):
        return [records]
    # The data frames of polars, pyarrow and pandas, none of which need be installed.
    for method, arguments in (("to_dicts", ()), ("to_pylist", ()), ("to_dict", ("records",))):
        if hasattr(records, method):
            return list(getattr(records, method)(*arguments))
    return list(records)
