"""The last line of defence: no configured secret survives in a log line or a stored error."""

import re
from collections.abc import Callable, Iterable
from urllib.parse import quote

SHORTEST = 4  # masking less would shred ordinary words


def masker(secrets: Iterable[str]) -> Callable[[str], str]:
    forms = {form for secret in secrets for form in (secret, quote(secret, safe=""))}
    longest_first = sorted((form for form in forms if len(form) >= SHORTEST), key=len, reverse=True)
    if not longest_first:
        return lambda text: text
    pattern = re.compile("|".join(map(re.escape, longest_first)))
    return lambda text: pattern.sub("***", text)
