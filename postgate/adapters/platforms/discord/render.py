"""Content as a Discord message."""

import re
from typing import Any

from postgate.adapters.platforms.shared.markup import Dialect, percent_encoder, spelled_out
from postgate.domain.content import Button, Content, utf16_length

MAX_LABEL_CHARS = 80
BUTTONS_IN_A_ROW = 5

SUPPRESS_EMBEDS = 1 << 2
EPHEMERAL = 1 << 6
_ACTION_ROW, _BUTTON, _SECONDARY = 1, 2, 2

# A backslash would become part of an address, so an address is bracketed instead.
_SPECIAL = re.compile(r"""(https?://[^\s<>`]*[^\s<>`.,:;!?"')])|[\\*_~|`#<>\[\]]""")
_MAYBE_SPECIAL = re.compile(r"[:\\*_~|`#<>\[\]]")  # much quicker to look for
_encoded = percent_encoder("%/:?#@!$&+,;=[]")


def _escape(text: str) -> str:
    return _SPECIAL.sub(_escaped, text) if _MAYBE_SPECIAL.search(text) else text


def _escaped(found: re.Match[str]) -> str:
    return f"<{found[1]}>" if found[1] else f"\\{found[0]}"


def _link(label: str, address: str) -> str:
    # Discord does not let one address hide behind another, or a label span lines.
    if not address.startswith(("http://", "https://")) or "://" in label or "\n" in label:
        return spelled_out(label, _escape(address))
    return f"[{label}](<{_encoded(address)}>)"


_MARKDOWN = Dialect(
    escape=_escape,
    delimiters={"bold": "**", "italic": "*", "strike": "~~", "code": "`"},
    link=_link,
)


def measure(content: Content) -> int:
    """Discord does not say what a character is. No count is higher than UTF-16's."""
    return utf16_length(_MARKDOWN.render(content))


def render(content: Content, flags: int = 0) -> dict[str, Any]:
    """The same for a create and an edit: an edit without `allowed_mentions` allows them all."""
    buttons = [_button(button) for button in content.buttons]
    return {
        "content": _MARKDOWN.render(content),
        "allowed_mentions": {"parse": []},
        "flags": SUPPRESS_EMBEDS | flags,
        "components": [
            {"type": _ACTION_ROW, "components": buttons[start : start + BUTTONS_IN_A_ROW]}
            for start in range(0, len(buttons), BUTTONS_IN_A_ROW)
        ],
    }


def _button(button: Button) -> dict[str, Any]:
    return {
        "type": _BUTTON,
        "style": _SECONDARY,
        "label": button.label[:MAX_LABEL_CHARS],
        "custom_id": button.data,
    }
