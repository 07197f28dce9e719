"""Protocol libraries that are installed only on request."""

from importlib.util import find_spec

from postgate.domain.errors import Misconfigured


def require_extra(extra: str, *modules: str) -> None:
    """Call it in an adapter's constructor, before importing what needs these modules."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise Misconfigured(
            f'{extra} needs {" and ".join(missing)}: install with pip install ".[{extra}]"'
        )
