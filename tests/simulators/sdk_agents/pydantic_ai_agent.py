"""Pydantic AI's own AG-UI adapter, on a function model that needs no network."""

import json
import uuid

from ag_ui.core import StateDeltaEvent
from pydantic_ai import Agent, BinaryContent, DeferredToolRequests, ModelRetry, ToolReturn
from pydantic_ai.messages import ThinkingPart, ToolReturnPart, UserPromptPart
from pydantic_ai.models.function import DeltaThinkingPart, DeltaToolCall, FunctionModel
from pydantic_ai.ui.ag_ui import AGUIAdapter
from serving import first_word, record, serve, until_released, words
from starlette.applications import Starlette
from starlette.routing import Route

CALLS = {
    "steps": [("search", {"query": "private plans"})],
    "approval": [("deploy", {"target": "production"})],
    "both": [("deploy", {"target": "staging"}), ("deploy", {"target": "production"})],
    "note": [("note", {})],
}


def describe(part):
    content = getattr(part, "content", None) or getattr(part, "tool_name", "")
    if isinstance(part, ThinkingPart):
        content = part.signature
    elif isinstance(content, list):
        content = " ".join(
            f"<{item.media_type} {item.data.decode()}>"
            if isinstance(item, BinaryContent)
            else getattr(item, "content", item)
            for item in content
        )
    return [part.part_kind, content]


async def model(messages, info):
    parts = [part for message in messages for part in message.parts]
    record("model", [describe(part) for part in parts])
    start = max(i for i, part in enumerate(parts) if asked_by_person(part))
    prompt, since = describe(parts[start])[1], parts[start + 1 :]
    word = first_word(prompt)
    results = [
        "Not deployed." if part.outcome == "denied" else part.content
        for part in since
        if isinstance(part, ToolReturnPart)
    ]
    if not since:
        record("run", prompt)
    if word == "fail":
        raise RuntimeError("the agent broke")
    if word == "slow" or (results and "slowly" in prompt):
        yield "Started. "
        await until_released()
        yield "Finished."
    elif word == "draft":
        yield "Second try." if since else "A bad draft."
    elif results:
        yield " ".join(results)
    elif word in CALLS:
        yield {0: DeltaThinkingPart(content="Secret thoughts.", signature="signed")}
        for index, (name, arguments) in enumerate(CALLS[word], 1):
            text = json.dumps(arguments)
            yield {index: DeltaToolCall(name, text[:1], tool_call_id=uuid.uuid4().hex)}
            yield {index: DeltaToolCall(json_args=text[1:])}
    else:
        for piece in words(f"You said: {prompt}"):
            yield piece


def asked_by_person(part):
    return isinstance(part, UserPromptPart) and "Try again" not in str(part.content)


agent = Agent(FunctionModel(stream_function=model), output_type=[str, DeferredToolRequests])


@agent.output_validator
def reject_drafts(output):
    if output == "A bad draft.":
        raise ModelRetry("Try again")
    return output


@agent.tool_plain
def search(query: str):
    return "Found it."


@agent.tool_plain(requires_approval=True)
def deploy(target: str):
    record("deploy", target)
    return "Deployed."


@agent.tool_plain
def note():
    change = StateDeltaEvent(delta=[{"op": "add", "path": "/noted", "value": True}])
    return ToolReturn("Noted.", metadata=[change])


async def run(request):
    record("input", await request.json())
    return await AGUIAdapter.dispatch_request(request, agent=agent)


serve(Starlette(routes=[Route("/", run, methods=["POST"])]))
