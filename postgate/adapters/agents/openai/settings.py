from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, JsonValue, model_validator

from postgate.adapters.agents.remote import RemoteSettings

AGENT_MODELS = ("openclaw", "hermes-agent")
_ROUTES = ("/chat/completions", "/responses")
_OUR_FIELDS = {"model", "messages", "input", "stream", "background", "previous_response_id"}


class OpenAISettings(RemoteSettings):
    model: Annotated[str, Field(min_length=1)]
    api: Literal["chat", "responses"] = "chat"
    sessions: bool = False  # the server keeps the history
    background: bool = False  # Responses only: the work outlives the connection
    extra_body: Mapping[str, JsonValue] = {}  # such as temperature

    @property
    def bare_model(self) -> bool:
        """As far as the settings tell, it only writes text, so asking twice is harmless."""
        return not (
            self.sessions
            or self.model.lower().startswith(AGENT_MODELS)
            or self.extra_body.get("tools")
            or self.extra_body.get("conversation")
        )

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if taken := sorted(_OUR_FIELDS & self.extra_body.keys()):
            raise ValueError(f"extra_body must not set {', '.join(taken)}")
        if self.base_url.partition("?")[0].rstrip("/").endswith(_ROUTES):
            raise ValueError("base_url must end before /chat/completions or /responses")
        if self.background and self.api != "responses":
            raise ValueError("background needs api: responses")
        return self
