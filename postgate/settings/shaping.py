"""Fits what people wrote to the type that a setting has, before pydantic validates it."""

import difflib
import json
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, SecretStr

from postgate.settings.draft import BLANK, NO_BREAK_SPACE, Bare, Draft, Key
from postgate.settings.secret_files import with_files_read

_PLACEHOLDER = re.compile(r"\$\{[A-Za-z_]\w*(:?[-?][^}$]*)?\}")
_CURLY_QUOTED = re.compile(r"[“”„‘’].*[“”‘’\"']|[\"'].*[“”‘’]|[“”„‘’]\S*|\S*[“”]", re.DOTALL)
_JSON_SCALAR = re.compile(r"true|false|null|-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?", re.ASCII | re.I)


def from_json(text: str) -> Any:
    """Numbers keep their spelling. Text that is not JSON comes back as it is."""
    try:
        return json.loads(text, parse_int=Bare, parse_float=Bare)
    except (ValueError, RecursionError):
        return text


def shape(value: Any, annotation: Any, key: Key, draft: Draft) -> Any:
    """None stands for a value that was left empty, or that a complaint was made about."""
    if value is None or value is BLANK:
        return None
    if isinstance(value, BaseModel):
        return value
    wanted = _choose(_options(annotation), value)
    kind = get_origin(wanted) or wanted
    if kind is Literal:
        choices = {str(choice).lower(): choice for choice in get_args(wanted)}
        if isinstance(value, str) and value.lower() in choices:
            return choices[value.lower()]
    elif kind in (Any, object) or not isinstance(kind, type):
        return _untyped(value, key, draft)
    elif issubclass(kind, BaseModel | Mapping):
        return _section(value, wanted, key, draft)
    elif issubclass(kind, Collection) and not issubclass(kind, str | bytes):
        return _list(value, next(iter(get_args(wanted)), Any), key, draft)
    return _single(value, kind, key, draft)


def _options(annotation: Any) -> list[Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        reads_text = any(isinstance(extra, BeforeValidator) for extra in arguments)
        return _options(arguments[0]) + [str] * reads_text
    if origin in (Union, UnionType):
        return [option for item in arguments if item is not NoneType for option in _options(item)]
    return [annotation]


def _choose(options: list[Any], value: Any) -> Any:
    """Text is left alone where text is allowed, unless it spells a list."""
    if isinstance(value, str) and not value.startswith("[") and str in options:
        return str
    if isinstance(value, str | list | tuple):
        return next((o for o in options if get_origin(o) in (list, tuple)), options[0])
    return options[0]


def _section(value: Any, wanted: Any, key: Key, draft: Draft) -> dict[str, Any] | None:
    if isinstance(value, str):
        value = from_json(value)
    if not isinstance(value, Mapping):
        draft.complain(key, "must be a section of `key: value` lines (a space follows the colon)")
        return None
    if get_origin(wanted) or not issubclass(wanted, BaseModel):
        item_type = get_args(wanted)[1] if get_args(wanted) else Any
        return {name: shape(item, item_type, (*key, name), draft) for name, item in value.items()}
    types = {f.alias or name: f.rebuild_annotation() for name, f in wanted.model_fields.items()}
    shaped: dict[str, Any] = {}
    for name, item in with_files_read(value, types, key, draft).items():
        if name not in types:
            draft.complain((*key, name), _unknown(str(name), list(types)))
        elif _is_null(item) and NoneType in get_args(types[name]):
            shaped[name] = None
        elif (item := shape(item, types[name], (*key, name), draft)) is not None:
            shaped[name] = item
    return shaped


def _is_null(value: Any) -> bool:
    return value is None or (isinstance(value, Bare) and value == "null")


def _unknown(name: str, valid: list[str]) -> str:
    if "\u00a0" in name:
        return NO_BREAK_SPACE
    if near := difflib.get_close_matches(name[:100].lower(), valid, n=1):
        return f"unknown key; did you mean {near[0]}?"
    return f"unknown key; check its indentation. Valid here: {', '.join(valid)}"


def _list(value: Any, item_type: Any, key: Key, draft: Draft) -> list[Any] | None:
    if isinstance(value, str):
        value = _split(value)
    items = value if isinstance(value, list | tuple | set | frozenset) else [value]
    shaped = [shape(item, item_type, (*key, index), draft) for index, item in enumerate(items)]
    if None in shaped:
        draft.complain((*key, shaped.index(None)), "is empty")
        return None
    return shaped


def _split(text: str) -> Any:
    if text.startswith(("[", "{")) and not isinstance(parsed := from_json(text), str):
        return parsed
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return [Bare(item) for part in text.split(",") if (item := part.strip().strip("\"'"))]


def _untyped(value: Any, key: Key, draft: Draft) -> Any:
    """Passed on as JSON, so here a bare 0.2 or true is a number or a boolean."""
    if isinstance(value, Mapping):
        return {name: _untyped(item, (*key, name), draft) for name, item in value.items()}
    if isinstance(value, list):
        return [_untyped(item, (*key, index), draft) for index, item in enumerate(value)]
    if value is BLANK:
        return None
    if isinstance(value, Bare) and len(value) <= 100 and _JSON_SCALAR.fullmatch(value):
        return json.loads(value.lower())
    return _single(value, str, key, draft)


def _single(value: Any, kind: Any, key: Key, draft: Draft) -> Any:
    if isinstance(value, Mapping | list | tuple):
        draft.complain(key, "must be a single value; if it is text, put quotes around it")
        return None
    if isinstance(value, str) and (problem := _mistyped(value, secret=kind is SecretStr)):
        draft.complain(key, problem)
        return None
    if isinstance(value, str | Path) and isinstance(kind, type) and issubclass(kind, Path):
        return (draft.origin(key).folder / os.path.expanduser(value)).absolute() if value else None
    return str(value) if isinstance(value, Bare) else value


def _mistyped(text: str, *, secret: bool) -> str | None:
    is_prose = " " in text.strip() and not secret  # instructions and shell lines hold anything
    if not is_prose and (_PLACEHOLDER.search(text) or re.fullmatch(r"\$[A-Z_]{3}[A-Z_\d]*", text)):
        return "has a $VARIABLE that nothing expanded; set this key through a POSTGATE_ variable"
    if not is_prose and _CURLY_QUOTED.fullmatch(text):
        return 'has curly quotes; use straight ones (")'
    return None
