"""Content for platforms that show text as it is, and have little room on a button."""

from collections.abc import Callable
from dataclasses import replace

from postgate.adapters.platforms.shared.markup import Dialect
from postgate.domain.content import Button, Content, utf16_length

PLAIN = Dialect(escape=str, delimiters={}, escape_code=str, block=lambda code, _: code)


def utf16_measure(dialect: Dialect) -> Callable[[Content], int]:
    """For a dialect without links. A label that grows into its own address must not get shorter."""
    widest = replace(dialect, link=lambda label, address: f"{label} ({dialect.escape(address)})")
    return lambda content: utf16_length(widest.render(content))


def with_short_labels(content: Content, room: int) -> Content:
    """If a label is too long or not unique, number the buttons and list them whole in the text."""
    labels = [button.label for button in content.buttons]
    if len(set(labels)) == len(labels) and all(0 < utf16_length(each) <= room for each in labels):
        return content
    lines = [f"{number}. {label}" for number, label in enumerate(labels, 1)]
    buttons = tuple(
        Button(_shortened(line, room), button.data)
        for line, button in zip(lines, content.buttons, strict=True)
    )
    return Content("\n".join((content.text, "", *lines)), content.spans, buttons)


def _shortened(text: str, room: int) -> str:
    if utf16_length(text) <= room:
        return text
    return text.encode("utf-16-le")[: 2 * (room - 1)].decode("utf-16-le", "ignore") + "…"
