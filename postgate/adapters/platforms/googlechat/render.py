"""Content as a Chat message."""

import re
from typing import Any

import msgspec

from postgate.adapters.platforms.shared.commonmark import commonmark
from postgate.adapters.platforms.shared.markup import ZERO_WIDTH_SPACE
from postgate.domain.content import Button, Content, TextLimit

PRESS_FIELD = "postgate"
# A bare line break would show as a space.
_MARKDOWN = commonmark("  \n")
_WIDEST = commonmark("  \n", widest=True)
_MENTION = re.compile(r"(?:<|&#60;)(?=users/|chat-)", re.IGNORECASE)
_BUTTON_BYTES = 400  # besides its label


def _disarmed(markdown: str) -> str:
    return _MENTION.sub(rf"\g<0>{ZERO_WIDTH_SPACE}", markdown)


def _measure(content: Content) -> int:
    text = msgspec.json.encode(_disarmed(_WIDEST.render(content)))
    return len(text) + sum(len(each.label.encode()) + _BUTTON_BYTES for each in content.buttons)


LIMIT = TextLimit(31_000, _measure)  # the whole message may have 32,000 bytes


def message(content: Content, function: str) -> dict[str, Any]:
    buttons = [_button(button, function) for button in content.buttons]
    return {
        "text": _disarmed(_MARKDOWN.render(content)),
        "markupSyntax": "MARKUP_SYNTAX_MARKDOWN",
        "accessoryWidgets": [{"buttonList": {"buttons": buttons}}] if buttons else [],
    }


def _button(button: Button, function: str) -> dict[str, Any]:
    action = {"function": function, "parameters": [{"key": PRESS_FIELD, "value": button.data}]}
    return {"text": button.label, "onClick": {"action": action}}
