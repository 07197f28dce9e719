"""The text that a client shows for a message's Markdown. Discord publishes no grammar."""

import re

_BLOCK_MARK = re.compile(r"(?:>>> |> |#{1,3} |-# )+")
# The pattern, and whether what it holds is parsed in turn.
_RULES = [
    (re.compile(pattern, re.DOTALL), nests)
    for pattern, nests in [
        (r"\\([^0-9A-Za-z\s])", False),
        (r"```(?:[\w+#.-]*\n)?(.+?)\n?```", False),
        (r"``(.+?)``", False),
        (r"`([^`]+)`", False),
        (r"<(https?://[^\s>]+)>", False),
        (r"(https?://[^\s<]+)", False),
        (r"\[((?:\\.|[^\\\]])+)\]\(<?https?://[^\s)]+\)", True),
        (r"\*\*((?:\\.|[^\\])+?)\*\*(?!\*)", True),
        (r"__((?:\\.|[^\\])+?)__(?!_)", True),
        (r"\*(?=\S)((?:\*\*|\\.|[^\\*])+?)\*(?!\*)", True),
        (r"\b_((?:\\.|[^\\_])+?)_\b", True),
        (r"~~((?:\\.|[^\\])+?)~~", True),
        (r"\|\|(.+?)\|\|", True),
        (r"<(@)[!&]?\d+>|<(?:#|t:)\d+>", False),
    ]
]


def visible(text):
    shown, at = [], 0
    while at < len(text):
        if text[at - 1 : at] in ("", "\n") and (mark := _BLOCK_MARK.match(text, at)):
            at = mark.end()
            continue
        for pattern, nests in _RULES:
            if found := pattern.match(text, at):
                shown.append(visible(found[1]) if nests else found[1] or "")
                at = found.end()
                break
        else:
            shown.append(text[at])
            at += 1
    return "".join(shown)
