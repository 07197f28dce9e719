"""The settings that every channel and every agent has. Adapters add their own by subclassing."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]
Ids = tuple[str, ...]

EVERYONE = "*"
DEFAULT_TENANT = "default"


class Section(BaseModel):
    # Ids are text, but people write Telegram's as numbers.
    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, hide_input_in_errors=True
    )


class Route(Section):
    """Sends matching messages to an agent. A field that is left out matches everything."""

    chat: str | None = None
    thread: str | None = None
    sender: str | None = None
    agent: str | None = None
    instructions: str = ""


class Limits(Section):
    """Limits on a sender or a tenant. None means no limit."""

    messages_per_minute: Count | None = None
    concurrent_turns: Count | None = None
    waiting_messages: Count | None = None


class ChannelSettings(Section):
    platform: str
    tenant: str = DEFAULT_TENANT
    agent: str | None = None
    routes: tuple[Route, ...] = ()

    allow: Ids = ()
    chats: Ids = ()
    approvers: Ids = ()
    admins: Ids = ()
    pairing: bool = True
    allow_bots: bool = False
    groups: Literal["addressed", "all"] = "addressed"
    sender_limits: Limits = Limits()
    busy: Literal["collect", "queue", "interrupt"] = "collect"

    stream: bool = True
    progress: Literal["keep", "remove", "off"] = "keep"
    progress_details: bool = False
    pacing: bool = True
    on_unknown: Literal["repeat", "hold"] = "repeat"
    deadline_s: Seconds = 24 * 3600
    max_messages: Count | None = None  # for one answer; the rest is cut off, visibly
    max_file_mb: Count = 20


class AgentSettings(Section):
    kind: str
    tenant: str = DEFAULT_TENANT
    instructions: str = ""
    history_chars: Annotated[int, Field(ge=0)] = 24_000
    rerun: bool | None = None  # None leaves it to the agent's kind
    concurrency: Count = 2_000
    timeout_s: Seconds = 3600  # for one run, not counting time spent waiting for a person
    silence_s: Seconds = 300  # without a byte from the agent
    prompt_timeout_s: Seconds = 900
    max_output_chars: Count = 2_000_000
    files_folder: Path | None = None  # the only place that it may attach files from
