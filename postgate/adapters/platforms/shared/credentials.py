"""Settings that hold credentials."""

import re
from typing import Annotated

from pydantic import AfterValidator, SecretStr


def _is_one_word(secret: SecretStr) -> SecretStr:
    if not re.fullmatch(r"[!-~]+", secret.get_secret_value()):
        raise ValueError("it must be ASCII, without spaces or line breaks, and not empty")
    return secret


# An empty key would let anybody sign, and a line break cannot go in a header.
Credential = Annotated[SecretStr, AfterValidator(_is_one_word)]
