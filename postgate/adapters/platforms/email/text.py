"""What a person wrote, apart from the history and signature that their program added."""

import re
from email.message import EmailMessage
from html.parser import HTMLParser
from itertools import groupby

# Outlook does not mark quoted lines. It puts the old mail under a rule or a block of headers.
_OLD_MAIL = re.compile(
    r"^(?:-{2,9} ?Original Message ?-{2,9}$|_{20,80}\n+\S{2,12} ?: |From: .*\n(?:Sent|Date): )",
    re.MULTILINE | re.IGNORECASE,
)
_ATTRIBUTION_ENDS = (":", "：")
_BLOCKS = frozenset({"p", "div", "li", "tr", "pre", "blockquote", "hr", "h1", "h2", "h3", "h4"})
_UNSEEN = frozenset({"script", "style", "title"})


def body_of(mail: EmailMessage) -> str:
    part = mail.get_body(("plain", "html"))
    if part is None:
        return ""
    text: str = part.get_content()
    if part.get_content_subtype() == "html":
        reader = _HtmlReader()
        reader.feed(text)
        reader.close()
        text = reader.text()
    return text.replace("\r\n", "\n")


def without_signature(text: str) -> str:
    return text.partition("\n-- \n")[0].strip()


def split_history(reply: str) -> tuple[str, str]:
    """The new words, and the quoted ones. Quotes that are answered point by point stay."""
    cut = found.start() if (found := _OLD_MAIL.search(reply)) else len(reply)
    lines = reply[:cut].strip().split("\n")
    runs = [list(run) for _, run in groupby(lines, lambda line: line.startswith(">"))]
    quotes = [index for index, run in enumerate(runs) if run[0].startswith(">")]
    if not quotes or (len(quotes) > 1 and quotes[-1] != len(runs) - 1):
        return reply[:cut], reply[cut:]
    last = quotes[-1]
    before = _without_attribution([line for run in runs[:last] for line in run])
    after = [line for run in runs[last + 1 :] for line in run]
    return "\n".join(before + after), "\n".join(line.lstrip("> ") for line in runs[last])


def _without_attribution(lines: list[str]) -> list[str]:
    """Drops "On Monday at 9:00, Ada wrote:" in any language: it has a date or an address."""
    *earlier, last = "\n".join(lines).rstrip().split("\n")
    if not last.endswith(_ATTRIBUTION_ENDS):
        return lines
    if re.search(r"\d:\d\d|\d{4}", last):
        return earlier
    if earlier and re.search(r"\d:\d\d", earlier[-1]) and "@" in earlier[-1] + last:
        return earlier[:-1]  # it was wrapped
    return earlier if "@" in last else lines


class _HtmlReader(HTMLParser):
    """HTML as the lines of a plain mail, with > before those that are quoted."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: list[list[str]] = [[]]
        self._inside = dict.fromkeys(("blockquote", "pre", *_UNSEEN), 0)
        self._link = ""

    def text(self) -> str:
        return "\n".join("".join(line) for line in self._lines)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._edge(tag, 1)
        if tag == "a":
            self._link = dict(attrs).get("href") or ""
        elif tag == "br":
            self._write("")
            self._lines.append([])

    def handle_endtag(self, tag: str) -> None:
        self._edge(tag, -1)
        if tag == "a" and self._link.startswith("http") and [self._link] != self._lines[-1][-1:]:
            self._write(f" ({self._link})")

    def handle_data(self, data: str) -> None:
        if any(self._inside[tag] for tag in _UNSEEN):
            return
        if self._inside["pre"]:
            for line in data.split("\n"):
                self._write(line)
                self._lines.append([])
            self._lines.pop()
        elif words := re.sub(r"\s+", " ", data if self._lines[-1] else data.lstrip()):
            self._write(words)

    def _edge(self, tag: str, step: int) -> None:
        if tag in self._inside:
            self._inside[tag] = max(0, self._inside[tag] + step)
        if tag in _BLOCKS and self._lines[-1]:
            self._lines.append([])

    def _write(self, words: str) -> None:
        if self._inside["blockquote"] and not self._lines[-1]:
            self._lines[-1].append("> ")
        self._lines[-1].append(words)
