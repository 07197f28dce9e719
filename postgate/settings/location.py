"""Where the database is."""

from collections.abc import Callable
from functools import partial

from postgate.settings import Settings
from postgate.store import embedded


def locator(settings: Settings) -> Callable[[], str]:
    """A function that gives the database's URL, starting the embedded server if need be."""
    if settings.database_url:
        return settings.database_url.get_secret_value
    return partial(embedded.ensure_running, settings.home, settings.postgres_bin)
