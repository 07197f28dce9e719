"""Log lines on standard error, plain or JSON, with no secret in them."""

import json
import logging
import re
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from postgate import log_fields
from postgate.masking import masker
from postgate.settings import Settings

# Below a warning, libraries log addresses, bodies and SQL parameters.
LIBRARY_LEVEL = logging.WARNING

_NOT_EXTRAS = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message"}
_URL_PATH = re.compile(r"(\b[a-z][a-z0-9+]{1,20}://)(?:[^\s/@]*@)?([^\s/?#'\"]*)[^\s'\"]*")
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class Formatter(logging.Formatter):
    def __init__(self, secrets: Iterable[str], *, as_json: bool) -> None:
        super().__init__()
        self._mask = masker(secrets)
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        # Each field is masked before it is quoted, since quoting may change a secret's spelling.
        message = self._clean(record, record.getMessage())
        extras = {
            name: value if isinstance(value, int | float) else self._clean(record, str(value))
            for name, value in {**log_fields.current(), **vars(record)}.items()
            if name not in _NOT_EXTRAS
        }
        trace = (
            self._clean(record, self.formatException(record.exc_info)) if record.exc_info else ""
        )
        at = datetime.fromtimestamp(record.created, UTC)
        if self._as_json:
            fields: dict[str, Any] = {
                "time": at.isoformat(timespec="milliseconds"),
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": message,
            }
            return json.dumps(extras | fields | ({"traceback": trace} if trace else {}))
        line = f"{at.astimezone():%Y-%m-%d %H:%M:%S} {record.levelname:<7} {message}"
        line += "".join(f" {name}={value}" for name, value in extras.items())
        # Further lines are indented, so that no text can pass for a record of its own.
        return _CONTROLS.sub("?", f"{line}\n{trace}".rstrip()).replace("\n", "\n  ")

    def _clean(self, record: logging.LogRecord, text: str) -> str:
        text = self._mask(text)
        is_ours = record.name.partition(".")[0] == "postgate"
        return text if is_ours else _URL_PATH.sub(r"\1\2", text)


def configure(settings: Settings, *more_secrets: str, quiet: bool = False) -> None:
    """`quiet` leaves out what a running gateway would say of its progress."""
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    if quiet and level == logging.INFO:
        level = logging.WARNING
    handler = logging.StreamHandler()
    secrets = (*settings.secrets(), *more_secrets)
    handler.setFormatter(Formatter(secrets, as_json=settings.log_format == "json"))
    logging.basicConfig(handlers=[handler], level=max(level, LIBRARY_LEVEL), force=True)
    logging.getLogger("postgate").setLevel(level)
    logging.getLogger("psycopg").addFilter(_is_news)
    logging.captureWarnings(True)
    logging.raiseExceptions = False  # its report of a bad call would print the arguments unmasked


def _is_news(record: logging.LogRecord) -> bool:
    """A statement is given up by closing its connection, as at a shutdown. That is no fault."""
    return not str(record.msg).startswith("query cancellation interrupted")
