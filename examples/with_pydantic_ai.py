"""A Pydantic AI agent with history, streaming, and a tool that asks before it acts.

Install `pydantic-ai-slim`, and run it with `kind: python` and
`target: examples.with_pydantic_ai:agent`. It uses Pydantic AI's offline test model, which calls
every tool once, until you set MODEL to a name that Pydantic AI knows.
"""

import os

from pydantic_ai import Agent, RunContext
from pydantic_ai.messages import (
    FunctionToolCallEvent,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    PartDeltaEvent,
    PartStartEvent,
    TextPart,
    TextPartDelta,
)

from postgate import Said, Turn

assistant = Agent(os.environ.get("MODEL", "test"), deps_type=Turn)


@assistant.tool
async def book_table(context: RunContext[Turn], restaurant: str) -> str:
    """Book a table at a restaurant."""
    allowed = await context.deps.approve("Book a table", restaurant)
    return "booked" if allowed else "the person declined"


async def agent(turn: Turn) -> None:
    async with assistant.run_stream_events(
        turn.prompt,
        deps=turn,
        instructions=turn.instructions or None,
        message_history=[as_message(said) for said in turn.history],
    ) as events:
        async for event in events:
            match event:
                case FunctionToolCallEvent(part=call):
                    turn.step(call.tool_name, call.args_as_json_str())
                case PartStartEvent(part=TextPart(content=text)):
                    turn.write(text)
                case PartDeltaEvent(delta=TextPartDelta(content_delta=text)):
                    turn.write(text)


def as_message(said: Said) -> ModelMessage:
    if said.role == "user":
        return ModelRequest.user_text_prompt(said.prompt)
    return ModelResponse([TextPart(said.text)])
