"""Any secret may be given as a file: `token_file` in place of `token`."""

import os
from collections.abc import Mapping
from typing import Any, get_args

from pydantic import SecretStr

from postgate.settings.draft import BLANK, Draft, Key

SUFFIX = "_file"
MAX_BYTES = 64 * 1024


def with_files_read(
    section: Mapping[str, Any], types: Mapping[str, Any], key: Key, draft: Draft
) -> dict[str, Any]:
    """A section that has such a key of its own, as Slack has, reads that file itself."""
    read = dict(section)
    for name, path in section.items():
        secret = str(name).removesuffix(SUFFIX)
        if name in types or not _holds_secrets(types.get(secret)):
            continue
        del read[name]
        if path is None or path is BLANK:
            continue
        if section.get(secret):
            draft.complain((*key, name), f"{secret} is set as well; keep one of them")
        elif text := _read(path, (*key, name), draft):
            read[secret] = text
            draft.origins[(*key, secret)] = draft.origin((*key, name))
        else:
            draft.excuse((*key, secret))
    return read


def _holds_secrets(annotation: Any) -> bool:
    return annotation is SecretStr or any(map(_holds_secrets, get_args(annotation)))


def _read(path: object, key: Key, draft: Draft) -> str:
    """No complaint shows the path, which may be the secret itself, put there by mistake."""
    try:
        with (draft.origin(key).folder / os.path.expanduser(str(path))).open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            problem = "its file is too large for a secret (over 64 kB)"
        elif text := content.decode("utf-8-sig").strip():
            return text
        else:
            problem = "its file is empty"
    except OSError as error:
        problem = f"its file cannot be read: {error.strerror}"
    except UnicodeDecodeError:
        problem = "its file is not UTF-8 text"
    except ValueError:
        problem = "is not a path"
    draft.complain(key, problem)
    return ""
