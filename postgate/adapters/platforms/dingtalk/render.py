"""Content as a robot's Markdown message, or as the variables of a card."""

import msgspec

from postgate.adapters.platforms.shared.commonmark import commonmark
from postgate.domain.content import Content, TextLimit, utf16_length

# DingTalk's own connector splits at 4,000 characters. A message's parameters may have 15,000
# bytes, which 4,000 UTF-16 units of text stay below.
MAX_UNITS = 4000
TITLE_CHARS = 40
# An AI card in any other state shows a spinner, for ever if nothing finishes it.
FINISHED = "3"

# A bare line break would show as a space.
_MARKDOWN = commonmark("  \n")
_WIDEST = commonmark("  \n", widest=True)


def _units(content: Content) -> int:
    """As JSON, in which a control character takes six bytes."""
    return utf16_length(msgspec.json.encode(_WIDEST.render(content)).decode())


LIMIT = TextLimit(MAX_UNITS, _units)


def title(content: Content) -> str:
    """What the list of chats and a notification show."""
    return " ".join(content.text[:TITLE_CHARS].replace("<", "＜").split()) or "…"


def markdown(content: Content) -> dict[str, str]:
    return {"title": title(content), "text": _MARKDOWN.render(content)}


def card_variables(content: Content, chat: str, recall_key: str = "") -> dict[str, str]:
    # A press names neither its chat nor its message as we do, so the button carries the rest.
    place = f"{chat} {recall_key}"
    buttons = [
        {"text": button.label, "color": "blue", "id": f"{place} {button.data}", "request": True}
        for button in content.buttons
    ]
    layout = {"order": ["staticMsgContent", "msgButtons"], "msgButtons": buttons}
    return {
        "flowStatus": FINISHED,
        "staticMsgContent": _MARKDOWN.render(content),
        "sys_full_json_obj": msgspec.json.encode(layout).decode(),
    }
