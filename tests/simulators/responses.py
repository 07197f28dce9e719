"""The Responses API. Every event is validated by the official client's models before it leaves.

A script holds output items, Wait (a pause in the work), Drop (the connection breaks) and Ending.
As at OpenAI, only a background response outlives its connection or can be cancelled.
"""

import asyncio
from dataclasses import dataclass

from aiohttp import web
from openai.types.responses import Response, ResponseStreamEvent
from openai.types.responses.response_create_params import ResponseCreateParamsStreaming
from pydantic import TypeAdapter

from tests.simulators.model import Drop, Http, Model, Wait, Wire, error_body, frame, plain_reply

EVENT = TypeAdapter(ResponseStreamEvent)
REQUEST = TypeAdapter(ResponseCreateParamsStreaming)


@dataclass
class Ending:
    status: str
    fields: dict


def message(text, phase=None):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    common = {"type": "message", "role": "assistant", "status": "completed"}
    return {**common, "phase": phase, "content": content}


def mcp(kind, name, arguments="{}"):
    return {"type": f"mcp_{kind}", "server_label": "files", "name": name, "arguments": arguments}


def _refuse(status, text, code=None):
    return web.json_response(error_body(text, code), status=status)


class ResponsesModel(Model):
    def __init__(self, *args, **options):
        super().__init__(*args, **options)
        self.responses = {}
        self.streams = True  # False: ignores stream=true
        self._work = {}

    def routes(self):
        return [
            *super().routes(),
            web.post("/v1/responses", self._create),
            web.get("/v1/responses/{id}", self._retrieve),
            web.post("/v1/responses/{id}/cancel", self._cancel),
        ]

    async def __aexit__(self, *_):
        for work in self._work.values():
            work.cancel()
        await self.stop()

    async def _create(self, request):
        body = await request.json()
        if not (body.get("model") and body.get("input")):
            return _refuse(400, "model and input are required")
        REQUEST.validate_python(body)
        if refusal := self._check_chain(body):
            return refusal
        _, actions = await self.receive(request)
        if isinstance(actions[0], Http):
            return plain_reply(actions[0])
        response = {
            "id": f"resp_{self.count}",
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "status": "in_progress",
            "background": body.get("background", False),
            "output": [],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }
        self.responses[response["id"]] = response
        frames = asyncio.Queue()
        work = self._work[response["id"]] = asyncio.create_task(_produce(response, actions, frames))
        work.add_done_callback(lambda _: frames.put_nowait(None))
        try:
            if self.streams:
                return await _relay(frames, Wire(request))
            if not response["background"]:
                await work
            return web.json_response(response)
        finally:
            if not response["background"]:
                work.cancel()

    def _check_chain(self, body):
        previous = body.get("previous_response_id")
        if previous and previous not in self.responses:
            text = f"Previous response with id '{previous}' not found."
            return _refuse(400, text, "previous_response_not_found")
        output = self.responses[previous]["output"] if previous else []
        asked = {item["id"] for item in output if item["type"] == "mcp_approval_request"}
        answered = {item["approval_request_id"] for item in body["input"] if "approve" in item}
        return None if asked == answered else _refuse(400, "approvals do not match the requests")

    async def _retrieve(self, request):
        response = self.responses.get(request.match_info["id"])
        if not response:
            return _refuse(404, "No such response")
        Response.model_validate(response)
        return web.json_response(response)

    async def _cancel(self, request):
        response = self.responses[request.match_info["id"]]
        if not response["background"]:
            return _refuse(400, "Only background responses can be cancelled")
        if self._work[response["id"]].cancel():
            response["status"] = "cancelled"
        return web.json_response(response)


async def _relay(frames, wire):
    while data := await frames.get():
        if isinstance(data, Drop):
            return await wire.drop()
        wire.add(data)
        await wire.flush()
    return await wire.end()


async def _produce(response, actions, frames):
    sequence = 0

    def emit(kind, **fields):
        nonlocal sequence
        event = {"type": f"response.{kind}", "sequence_number": sequence, **fields}
        EVENT.validate_python(event)
        frames.put_nowait(frame(event, event["type"]))
        sequence += 1

    emit("created", response=response)
    ending = Ending("completed", {})
    for action in actions:
        match action:
            case Wait(event):
                await event.wait()
            case Drop():
                frames.put_nowait(action)
            case Ending():
                ending = action
            case _:
                _output(response, message(action) if isinstance(action, str) else action, emit)
    response.update(ending.fields, status=ending.status)
    emit(ending.status, response=response)


def _output(response, item, emit):
    index = len(response["output"])
    item = {"id": f"{response['id']}_item_{index}", **item}
    if item["type"] == "message":
        empty = {**item, "content": [], "status": "in_progress"}
        emit("output_item.added", output_index=index, item=empty)
        place = {"item_id": item["id"], "output_index": index, "content_index": 0, "logprobs": []}
        text = item["content"][0]["text"]
        for start in range(0, len(text), 3):
            emit("output_text.delta", delta=text[start : start + 3], **place)
        emit("output_text.done", text=text, **place)
    else:
        emit("output_item.added", output_index=index, item=item)
    response["output"].append(item)
    emit("output_item.done", output_index=index, item=item)
