"""What is particular to Discord in sending, finding, files and diagnosis."""

import time

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from postgate.adapters.platforms.discord.render import measure, render
from postgate.domain.commands import MENU
from postgate.domain.content import PLACEHOLDER, Button, Content, Span
from postgate.domain.errors import PostgateError
from postgate.domain.outcomes import Accepted, NotSent, Refused, Throttled, Unknown
from postgate.domain.platform import Destination, Search
from postgate.testing.conformance import Attachment, Chat, Reply, open_stage
from postgate.testing.conformance.proxy import Fault
from tests.harnesses.discord import DiscordHarness
from tests.simulators.discord import PERMISSIONS
from tests.simulators.discord.markdown import visible
from tests.simulators.discord.server import rate_limited

GROUP, THREAD = Chat(1, "group"), Chat(1, "thread")
HELLO = Content("hello")


@pytest.fixture
async def stage():
    async with open_stage(DiscordHarness) as stage:
        yield stage


@pytest.fixture
def sim(stage):
    return stage.harness.sim


@pytest.fixture
async def to(stage):
    return await stage.open(GROUP)


def reply_next(stage, reply):
    stage.harness.proxy.inject(Fault(forward=False, reply=reply), when=stage.harness.is_write)


def error(status, code):
    return Reply.json(status, {"message": "No", "code": code})


def search_for(to, content, **more):
    return Search(to=to, key="lost", content=content, began_at=time.time(), sightings=[], **more)


PIECES = [*"*_~|`#<>[]()\\\n a.", "-# ", "> ", "```", "https://a.b/c_d", "<@1>", "<t:1>", "😀"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=20).map("".join))
def test_plain_text_shows_as_written_and_never_shrinks_as_it_grows(text):
    assert visible(render(Content(text))["content"]) == text
    assert measure(Content(text[:-1])) <= measure(Content(text))


@pytest.mark.parametrize(
    ("label", "address", "markdown"),
    [
        ("docs", "https://a.b/x_(y) z>", "[docs](<https://a.b/x_%28y%29%20z%3E>)"),
        ("https://a.b/x_y", "https://a.b/x_y", "<https://a.b/x_y>"),
        ("https://bank.example", "https://a.b", "<https://bank.example> (<https://a.b>)"),
        ("mail", "mailto:ada@a.b", "mail (mailto:ada@a.b)"),
    ],
)
def test_a_link_is_masked_only_where_discord_would_show_it(label, address, markdown):
    assert render(Content(label, (Span("link", 0, len(label), address),)))["content"] == markdown


async def test_a_reply_notifies_nobody_and_unfurls_nothing_even_when_edited(stage, sim, to):
    question = stage.inbox.messages[0].id
    code = "@everyone https://a.b"
    content = Content(code, (Span("code", 0, len(code)),))
    message_id = await stage.post(to._replace(reply_to=question), content)
    await stage.edit(to, message_id, content)
    channel = stage.harness.channel(GROUP)
    assert sim.posted(to.chat)[0]["message_reference"]["message_id"] == question
    assert (channel.pings, channel.unfurled) == ([], [])


async def test_many_buttons_wrap_into_rows(stage, to):
    buttons = tuple(Button(f"{n}" * 90, str(n)) for n in range(7))
    await stage.post(to, Content("Pick", buttons=buttons))
    [shown] = await stage.harness.shown(GROUP)
    assert shown.buttons == [f"{n}" * 80 for n in range(7)]


async def test_an_answer_goes_out_where_the_bot_may_not_reply(stage, sim, to):
    sim.deny(to.chat, "history")
    to = to._replace(reply_to=stage.inbox.messages[0].id)
    assert isinstance(await stage.create(to, HELLO, "key"), NotSent)
    await stage.post(to, HELLO)
    assert sim.texts(to.chat) == ["hello"]


async def test_repeating_a_message_that_a_moderator_deleted_does_not_bring_it_back(stage, sim, to):
    first = await stage.create(to, HELLO, "key")
    del sim.world.channels[to.chat].messages[first.message_id]
    again = await stage.create(to, HELLO, "key")
    assert isinstance(again, Accepted)
    assert sim.texts(to.chat) == []
    assert (await stage.adapter.edit(to, again.message_id, HELLO, "other")).why == "gone"


async def test_an_archived_thread_takes_no_edit_but_a_new_message(stage):
    to = await stage.open(THREAD)
    message_id = await stage.post(to, HELLO)
    stage.harness.channel(THREAD).archived = True
    assert (await stage.adapter.edit(to, message_id, Content("new"), "key")).why == "frozen"
    await stage.post(to, Content("new"))
    await stage.shows(THREAD, "hello", "new")


async def test_an_empty_bucket_is_not_called_and_holds_up_no_other(stage, sim, to, monkeypatch):
    monkeypatch.setattr("tests.simulators.discord.server.BUCKET_S", 600)
    sim.enforce_rates = True
    ids = [await stage.post(to, HELLO) for _ in range(5)]
    outcome = await stage.create(to, HELLO, "key")
    assert (outcome.scope, 400 < outcome.wait_s <= 601) == ("chat", True)
    await stage.edit(to, ids[0], Content("edited"))
    await stage.post(Destination(sim.channel()), HELLO)
    assert 429 not in [call.status for call in sim.calls]


@pytest.mark.parametrize(
    "reply",
    [
        Reply.json(429, rate_limited(600, everywhere=True).body),
        Reply(429, b"error code: 1015", {"retry-after": "600"}),
    ],
    ids=["global limit", "banned address"],
)
async def test_a_limit_on_the_whole_bot_stops_every_call(stage, sim, to, reply):
    reply_next(stage, reply)
    assert await stage.create(to, HELLO, "key") == Throttled(600, "account")
    elsewhere = sim.channel()
    assert (await stage.create(Destination(elsewhere), HELLO, "key")).scope == "account"
    assert sim.texts(elsewhere) == []


async def test_each_error_of_an_edit_has_its_class(stage, to):
    message_id = await stage.post(to, HELLO)
    shared = {"x-ratelimit-scope": "shared", "x-ratelimit-reset-after": "1", "retry-after": "901"}
    for reply, outcome in [
        (Reply.json(429, rate_limited(900.5, code=30046).body, shared), Throttled(900.5)),
        (error(400, 20028), Throttled(5)),
        (error(403, 40004), NotSent("HTTP 403 No (40004)")),
        (error(401, 0), NotSent("HTTP 401 No (0)")),
        (error(400, 200000), Refused("HTTP 400 No (200000)")),
        (error(404, 10003), Refused("HTTP 404 No (10003)")),
        (error(503, 130000), Unknown("HTTP 503 No (130000)")),
        (Reply(200, b"<html>Sign in</html>"), Unknown("a reply that is not Discord's")),
    ]:
        reply_next(stage, reply)
        assert await stage.adapter.edit(to, message_id, HELLO, "key") == outcome


@pytest.mark.parametrize("chat", ["general", "1/../../users/@me", "１２", ""])
async def test_an_address_that_is_no_id_is_refused_without_a_call(stage, sim, chat):
    assert "is a number" in (await stage.create(Destination(chat), HELLO, "key")).detail
    assert "POST" not in [call.method for call in sim.calls]


async def test_the_command_menu_is_registered(stage, sim):
    assert await stage.adapter.list_commands(MENU) == Accepted()
    assert [command["name"] for command in sim.commands] == list(MENU)


async def test_a_search_goes_on_through_a_long_history(stage, sim, to):
    await stage.stop()
    for _ in range(450):
        sim.say(to.chat, "hello")
    lost = await stage.post(to, HELLO)
    first = await stage.adapter.find(search_for(to, HELLO))
    second = await stage.adapter.find(search_for(to, HELLO, cursor=first.cursor))
    assert (first.extent, first.copies) == ("partial", ())
    assert (second.extent, second.copies) == ("done", (lost,))


async def test_a_search_passes_over_lookalikes(stage, to):
    await stage.post(to, Content("hello", buttons=(Button("Yes", "y"),)))
    await stage.post(to._replace(reply_to=stage.inbox.messages[0].id), HELLO)
    await stage.edit(to, await stage.post(to, PLACEHOLDER), HELLO)
    await stage.post(to, Attachment("a.txt", "text/plain", b"hello"))
    stray = await stage.post(to, PLACEHOLDER)
    looked = await stage.adapter.find(search_for(to, HELLO))
    assert (looked.extent, looked.copies, looked.litter) == ("done", (), (stray,))


async def test_a_history_that_the_bot_may_not_read_proves_nothing(stage, sim, to):
    await stage.post(to, HELLO)
    sim.deny(to.chat, "history")
    looked = await stage.adapter.find(search_for(to, HELLO))
    assert (looked.extent, "Read Message History" in looked.detail) == ("blind", True)
    untouched = Destination(sim.channel())
    assert (await stage.adapter.find(search_for(untouched, HELLO))).extent == "done"


async def test_a_file_is_not_fetched_from_another_origin(stage, sim, to):
    sim.files_url = sim.url  # the simulator's own port, which is not that of api_base
    sim.say(to.chat, "look", files=[("a.txt", "text/plain; charset=utf-8", b"a")])
    [file] = (await stage.hears("look")).files
    assert file.media_type == "text/plain"
    with pytest.raises(PostgateError, match="not the platform's address"):
        await anext(stage.adapter.download(file))


async def complaints(stage, chat=None, **settings):
    adapter = stage.build(**settings)
    await adapter.identify()
    return [f"{level}: {text}" for level, text in await adapter.diagnose(chat) if level != "ok"]


async def test_doctor_names_a_missing_intent_only_where_it_is_needed(stage, sim, to):
    assert await complaints(stage, to.chat, groups="all") == []
    sim.world.content_intent = False
    assert await complaints(stage) == []
    [complaint] = await complaints(stage, groups="all")
    assert complaint.startswith("problem: the Message Content intent is off")


async def test_doctor_names_missing_permissions(stage, sim):
    to = await stage.open(THREAD)
    sim.world.permissions -= PERMISSIONS["history"]
    sim.deny(to.chat, "attach")
    assert await complaints(stage, to.thread) == [
        "warning: in 'Workshop' the bot lacks Read Message History",
        f"problem: in chat {to.thread} the bot lacks Attach Files, Read Message History",
    ]
    sim.deny(to.chat, "view")
    assert "View Channels" in (await complaints(stage, to.chat))[-1]


async def test_doctor_notices_diverted_interactions_and_a_spent_budget(stage, sim):
    sim.world.interactions_url = "https://example.com/interactions"
    sim.gateway.starts_left = 3
    budget, diverted = await complaints(stage)
    assert budget.startswith("problem: 3 of the day's 1000 session starts")
    assert "Interactions Endpoint URL" in diverted
