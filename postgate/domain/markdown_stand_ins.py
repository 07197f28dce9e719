"""Text that passes through the parser in place of characters that must not be syntax.

A stand-in begins and ends with punctuation, like the marks that it hides. So it has their effect
on emphasis next to it, and a backslash escapes it. Inside code it comes back like anywhere else.
"""

import re

SIGN = "\ufdd0"  # a noncharacter, at the heart of every stand-in

# These stand for nothing. They only change what a neighbouring mark seems to touch.
AS_LETTER = f"x{SIGN}x"
AS_PUNCTUATION = f"%{SIGN}%"
# A table's left border that nobody wrote. If the parser finds no table there, it goes again.
BORDER = f"|;{SIGN};"

_STAND_IN = re.compile(rf".{SIGN}([0-9a-f]*).")
# The sign itself, and the start of a character reference to it.
_OWN_SIGN = re.compile(rf"{SIGN}|&(?=#0*{ord(SIGN)};|#x0*{ord(SIGN):x};)", re.IGNORECASE)


def stand_in(text: str) -> str:
    return f"%{SIGN}{text.encode().hex()}%"


def hidden(found: re.Match[str]) -> str:
    return stand_in(found[0])


def without_signs(source: str) -> str:
    """Text in which nothing can be mistaken for a stand-in."""
    return _OWN_SIGN.sub(hidden, source) if SIGN in source or "&#" in source else source


def restored(text: str) -> str:
    return _STAND_IN.sub(_original, text.replace(BORDER, "")) if SIGN in text else text


def _original(found: re.Match[str]) -> str:
    return bytes.fromhex(found[1]).decode()
