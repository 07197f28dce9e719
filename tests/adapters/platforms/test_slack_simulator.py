"""Slack's own SDK drives the simulator, and reads what the adapter sends."""

import asyncio

import anyio
import pytest
from slack_sdk.errors import SlackApiError
from slack_sdk.models.blocks import ActionsBlock, Block, RichTextBlock
from slack_sdk.signature import SignatureVerifier
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.response import SocketModeResponse
from slack_sdk.web.async_client import AsyncWebClient

from postgate.adapters.platforms.slack import render
from postgate.domain.content import Button, Content
from postgate.domain.markdown import parse
from tests.simulators.slack import SlackSimulator
from tests.simulators.slack.events import SIGNING_SECRET
from tests.simulators.slack.server import APP_TOKEN


@pytest.fixture
async def sim():
    async with SlackSimulator(enforce_rates=True) as sim:
        yield sim


@pytest.fixture
def client(sim):
    client = AsyncWebClient(sim.token, base_url=f"{sim.url}/api/", retry_handlers=[])
    client.proxy = None  # it takes one from the environment, even for loopback
    return client


async def test_the_sdk_posts_edits_pages_and_deletes(sim, client):
    sim.page_size = 2
    metadata = {"event_type": "kept", "event_payload": {"key": "k"}}
    ts = (await client.chat_postMessage(channel="D0ADA", text="one", metadata=metadata))["ts"]
    await client.chat_update(channel="D0ADA", ts=ts, text="two")
    for text in "abc":
        sim.write("D0ADA", text)
    pages = await client.conversations_history(channel="D0ADA", include_all_metadata=True)
    messages = [message async for page in pages for message in page["messages"]]
    assert [message["text"] for message in messages] == ["c", "b", "a", "two"]
    assert messages[-1]["metadata"] == metadata
    await client.chat_delete(channel="D0ADA", ts=ts)
    with pytest.raises(SlackApiError, match="message_not_found"):
        await client.chat_delete(channel="D0ADA", ts=ts)


async def test_the_sdk_uploads_a_file_into_a_thread(sim, client):
    ts = sim.write("C0TEAM", "subject")["ts"]
    await client.files_upload_v2(channel="C0TEAM", thread_ts=ts, filename="a.txt", content=b"abc")
    _, reply = (await client.conversations_replies(channel="C0TEAM", ts=ts))["messages"]
    assert sim.file_bytes[reply["files"][0]["id"]] == b"abc"


async def test_the_sdk_recognises_the_rate_limit(client):
    for _ in range(50):
        await client.users_conversations()
    with pytest.raises(SlackApiError) as raised:
        await client.users_conversations()
    assert raised.value.response.status_code == 429
    assert 0 < int(raised.value.response.headers["Retry-After"]) <= 60


async def test_the_sdk_receives_and_acknowledges_over_socket_mode(sim, client):
    socket, kinds = SocketModeClient(APP_TOKEN, web_client=client), asyncio.Queue()
    socket.proxy = None

    async def listener(socket, request):
        await socket.send_socket_mode_response(SocketModeResponse(request.envelope_id))
        kinds.put_nowait(request.payload.get("event", {}).get("type", request.type))

    socket.socket_mode_request_listeners.append(listener)
    try:
        with anyio.fail_after(20):
            await socket.connect()
            sim.write("C0TEAM", "hi", mention=True)
            sim.slash("C0TEAM", "stop")
            received = {await kinds.get() for _ in range(3)}
            await socket.disconnect()  # its closing handshake follows the acknowledgements
    finally:
        await socket.close()
    assert received == {"app_mention", "message", "slash_commands"}
    assert set(sim.acks) == {envelope["envelope_id"] for envelope in sim.envelopes}


async def test_the_sdk_accepts_the_simulators_signatures(sim):
    sim.write("D0ADA", "héllo")
    sim.slash("D0ADA", "stop")
    verifier = SignatureVerifier(SIGNING_SECRET)
    for envelope in sim.envelopes:
        headers, body = sim.webhook(envelope)
        assert verifier.is_valid_request(body, headers)
        assert not verifier.is_valid_request(body + b" ", headers)


def test_the_sdk_validates_the_adapters_blocks():
    parsed = parse("**a** [b](https://b.example)\n```\nc\n```\n> d")
    buttons = tuple(Button("long " * 20, f"post:{number}") for number in range(26))
    sent = render.blocks(Content(parsed.text, parsed.spans, buttons), "key")
    models = Block.parse_all(sent)
    assert [type(model) for model in models] == [RichTextBlock, ActionsBlock, ActionsBlock]
    assert [model.to_dict() for model in models] == sent
