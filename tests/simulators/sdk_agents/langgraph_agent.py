"""LangChain's agent behind LangGraph's own AG-UI adapter, on a model that needs no network."""

import json
import uuid

from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, before_model
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import ChatGenerationChunk
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt
from serving import first_word, record, serve, until_released, words

CALLS = {
    "steps": ("search", {"query": "private plans"}),
    "approval": ("deploy", {"target": "production"}),
    "question": ("weather", {}),
    "confirm": ("confirmed_deploy", {}),
    "vague": ("vague_deploy", {}),
}


class Model(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, *arguments, **options):
        raise NotImplementedError("this model only streams")

    async def _astream(self, messages, *arguments, **options):
        record("model", [[message.type, message.text] for message in messages])
        async for fields in respond(messages[-1]):
            yield ChatGenerationChunk(message=AIMessageChunk(**{"content": "", **fields}))


async def respond(last):
    if isinstance(last, ToolMessage):
        yield {"content": "Not deployed." if "rejected" in last.text else last.text}
        return
    record("run", last.text)
    word = first_word(last.text)
    if word == "fail":
        raise RuntimeError("the agent broke")
    if word == "slow":
        yield {"content": "Started. "}
        await until_released()
        yield {"content": "Finished."}
    elif word in CALLS:
        name, arguments = CALLS[word]
        yield {"tool_call_chunks": [{"name": name, "id": uuid.uuid4().hex, "args": "", "index": 0}]}
        yield {"tool_call_chunks": [{"args": json.dumps(arguments), "index": 0}]}
    else:
        for piece in words(f"You said: {last.text}"):
            yield {"content": piece}


def search(query: str):
    """Search."""
    return "Found it."


def deploy(target: str):
    """Deploy."""
    record("deploy", target)
    return "Deployed."


def weather():
    """Ask for a city."""
    city = interrupt({"message": "Which city?", "responseSchema": {"type": "string"}})
    return f"Sunny in {city}."


def confirmed_deploy():
    """Deploy after a yes or no."""
    agreed = interrupt({"message": "Deploy?", "responseSchema": {"type": "boolean"}})
    return deploy("production") if agreed else "Not deployed."


def vague_deploy():
    """Deploy after any answer that is true to Python."""
    return deploy("production") if interrupt("Deploy?") else "Not deployed."


@before_model(can_jump_to=["end"])
def canned(state, runtime):
    if state["messages"][-1].text == "canned":
        return {"messages": [AIMessage("No model was asked.")], "jump_to": "end"}
    return None


graph = create_agent(
    Model(),
    [search, deploy, weather, confirmed_deploy, vague_deploy],
    middleware=[canned, HumanInTheLoopMiddleware({"deploy": True})],
    checkpointer=InMemorySaver(),
)
app = FastAPI()
for path, standard in (("/", False), ("/standard", True)):
    agent = LangGraphAgent(name="graph", graph=graph, emit_interrupt_outcome=standard)
    add_langgraph_fastapi_endpoint(app, agent, path)
serve(app)
