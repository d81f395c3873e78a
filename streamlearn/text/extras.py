"""Says how to get an optional dependency."""

import importlib.util


def require_extra(extra: str, *modules: str) -> None:
    """Raises ValueError, with the command that installs the extra, unless the modules are there."""
    for module in modules:
        try:
            is_installed = importlib.util.find_spec(module) is not None
        except ImportError:
            is_installed = False
        if not is_installed:
            raise ValueError(f"this needs `pip install 'streamlearn[{extra}]'`")
