"""Fields that every log line of a piece of work carries, whoever writes the line."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

_fields: ContextVar[Mapping[str, str] | None] = ContextVar("log_fields", default=None)


def current() -> Mapping[str, str]:
    return _fields.get() or {}


@contextmanager
def carrying(**given: str | None) -> Iterator[None]:
    fields = {name: value for name, value in given.items() if value}
    token = _fields.set(fields)
    try:
        yield
    finally:
        _fields.reset(token)
        fields.clear()  # a task that was started inside may live on, and serve other turns
