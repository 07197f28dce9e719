"""Peers for the `openai` and `python` kinds that know the contract suite's words."""

import asyncio
from base64 import b64encode
from contextlib import asynccontextmanager

from postgate import Attachment
from tests.simulators.ledger_peer import ledger_peer
from tests.simulators.model import Http, Model, Tool, Wait, error_body
from tests.simulators.responses import ResponsesModel, mcp, message
from tests.stage import Stage


class Release:
    """An event for `Wait`."""

    def __init__(self, peer):
        self._peer = peer

    async def wait(self):
        try:
            await self._peer.until_released()
        except asyncio.CancelledError:
            self._peer.note("cancelled")
            raise


def _actions(peer, text, step):
    peer.note("run", text)
    slow = ["Started. ", Wait(Release(peer)), "Finished."]
    match text:
        case "steps slowly":
            return [step, *slow]
        case "slow":
            return slow
        case "fail":
            return [Http(400, error_body("the agent broke"))]
    return [f"You said: {text}"]


@asynccontextmanager
async def chat_peer():
    async def script(call):
        return _actions(peer, call.text, Tool("search", "private words"))

    with ledger_peer() as peer:
        async with Model(script) as model:
            peer.settings = {"kind": "openai", "base_url": model.base_url, "model": "tiny"}
            yield peer


@asynccontextmanager
async def responses_peer():
    """Its responses run in the background."""

    async def script(call):
        match call.body["input"][-1]:
            case {"approve": True}:
                peer.note("deploy")
                return ["Deployed."]
            case {"approve": False}:
                return ["Not deployed."]
        actions = _actions(peer, call.text, mcp("call", "search", "private words"))
        image = {"type": "image_generation_call", "status": "completed"}
        return {
            "approval": [mcp("approval_request", "deploy")],
            "picture": [{**image, "result": b64encode(b"pixels").decode()}, message("Here it is.")],
        }.get(call.text, actions)

    with ledger_peer() as peer:
        async with ResponsesModel(script) as model:
            peer.settings = {"kind": "openai", "base_url": model.base_url, "model": "tiny"}
            peer.settings |= {"api": "responses", "background": True}
            yield peer


@asynccontextmanager
async def python_peer():
    async def agent(turn):
        peer.note("run", turn.text)
        match turn.text:
            case "approval" if await turn.approve("deploy"):
                peer.note("deploy")
                return "Deployed."
            case "approval":
                return "Not deployed."
            case "question":
                return f"Sunny in {await turn.ask('Which city?')}."
            case "picture":
                turn.write("Here it is.")
                await turn.attach(Attachment("chart.png", "image/png", b"pixels"))
            case "slow" | "steps slowly":
                if turn.text != "slow":
                    turn.step("search", "private words")
                turn.write("Started. ")
                await Release(peer).wait()
                turn.write("Finished.")
            case "fail":
                raise RuntimeError("the agent broke")
            case _:
                return f"You said: {turn.text}"
        return None

    with ledger_peer() as peer:
        Stage.script = agent
        peer.settings = {"kind": "python", "target": "tests.stage:scripted"}
        yield peer
