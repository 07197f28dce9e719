import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from postgate.adapters.platforms.telegram import Telegram
from postgate.adapters.platforms.telegram.render import reads_as, render
from postgate.domain import platform
from postgate.domain.content import Content, Span
from postgate.domain.errors import Misconfigured
from postgate.domain.outcomes import Accepted, NotSent, Throttled, Unknown
from postgate.domain.platform import Destination
from tests.simulators.telegram import (
    ADA,
    BASIC_GROUP,
    SUPERGROUP,
    Drop,
    Flood,
    Hang,
    Refuse,
    ServerError,
    TelegramSimulator,
)
from tests.simulators.telegram.fixtures import adapter, connected
from tests.simulators.telegram.text import accept

TO = Destination(str(ADA.id))
HELLO = Content("Hello")


@pytest.fixture
async def sim():
    async with TelegramSimulator() as sim:
        sim.say(ADA.id, "hi")
        yield sim


@pytest.fixture
async def telegram(sim):
    async with connected(sim) as telegram:
        yield telegram


@pytest.fixture
def show(sim, telegram):
    async def show(text, *spans):
        assert isinstance(await telegram.create(TO, Content(text, spans), "k"), Accepted)
        return sim.visible(ADA.id)[-1]

    return show


async def test_it_declares_its_abilities_and_its_identity(telegram):
    verbs = (
        "Edit Delete Find Type Acknowledge ListCommands ReceiveWebhooks Diagnose Download SendFiles"
    )
    for verb in verbs.split():
        assert isinstance(telegram, getattr(platform, f"Can{verb}"))
    assert await telegram.identify() == ("4242", "@postgate_bot")


async def test_formatting_lands_on_the_right_words_after_emoji(sim, show):
    message = await show(
        "😀 bold 👩‍🔬 link\nx = 1",
        Span("bold", 2, 6),
        Span("link", 11, 15, "https://example.com/"),
        Span("pre", 16, 21, "python"),
    )
    assert message.formatting == [("bold", "bold"), ("text_link", "link"), ("pre", "x = 1")]
    assert message.entities[2]["language"] == "python"
    assert sim.calls[-1].params["link_preview_options"] == {"is_disabled": True}


@pytest.mark.parametrize(
    ("text", "spans", "formatting"),
    [
        ("ask @someone now", (), [("code", "@someone")]),
        ("@some\rone", (), [("code", "@someone")]),
        ("@\u202esomeone", (), [("code", "@someone")]),
        ("@\u2028someone", (Span("code", 1, 2),), [("code", "@someone")]),
        ("write to ada@example.com", (), []),
        ("https://example.com/@someone", (), [("url", "https://example.com/@someone")]),
        ("@dataclass", (Span("pre", 0, 10),), [("pre", "@dataclass")]),
        ("Ada", (Span("link", 0, 3, "tg://user?id=101"),), []),
        ("@someone", (Span("link", 0, 8, "tg://user?id=101"),), [("code", "@someone")]),
    ],
)
async def test_an_agents_text_mentions_nobody(show, text, spans, formatting):
    assert (await show(text, *spans)).formatting == formatting


async def test_more_names_than_entities_still_mention_nobody(show):
    text = " ".join(f"@name{n}" for n in range(150))
    message = await show(text, Span("bold", 0, len(text)))
    assert message.mentions == []
    assert message.text.count("@") == 100
    assert message.text.replace("＠", "@") == text


PIECES = ["@name", "@", "user", " ", "\n", "\r", "\t", "\u2028", "😀", "/", "https://a.example/"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    st.lists(st.tuples(st.sampled_from(PIECES), st.sampled_from([None, "bold", "code"]))),
    st.sampled_from([1, 40]),
)
def test_no_text_becomes_a_mention_and_each_is_recognised_when_read_back(pieces, repeats):
    text, spans = "x ", []
    for piece, style in (pieces * repeats)[:200]:
        if style:
            spans.append(Span(style, len(text), len(text + piece)))
        text += piece
    content = Content(text, tuple(spans))
    params = render(content)
    shown, entities = accept(params["text"], params.get("entities", []))
    assert "mention" not in [entity["type"] for entity in entities]
    assert reads_as(shown, content)
    assert not reads_as(shown + "!", content)


async def test_a_reply_goes_to_its_topic_even_if_the_question_is_deleted(sim, telegram):
    topic = sim.create_topic(SUPERGROUP)
    question = sim.say(SUPERGROUP, "why?", thread=topic)
    to = Destination(str(SUPERGROUP), str(topic), str(question.id))
    await telegram.create(to, HELLO, "k")
    sim.delete(question)
    await telegram.create(to, HELLO, "k")
    assert [message.reply_to for message in sim.visible(SUPERGROUP, topic)] == [question, None]


async def test_a_deleted_message_is_gone_and_an_old_one_frozen(sim, telegram):
    first, second = [(await telegram.create(TO, HELLO, "k")).message_id for _ in range(2)]
    assert await telegram.delete(TO, first, "k") == Accepted()
    assert (await telegram.delete(TO, first, "k")).why == "gone"
    assert (await telegram.edit(TO, first, HELLO, "k")).why == "gone"
    sim.visible(ADA.id)[0].date -= 49 * 3600
    assert (await telegram.delete(TO, second, "k")).why == "frozen"


@pytest.mark.parametrize(
    ("fault", "on_create", "on_edit"),
    [
        (Drop(), Unknown, Unknown),
        (ServerError(500), Unknown, Unknown),
        (ServerError(502), Unknown, Unknown),
        (ServerError(403), Unknown, Unknown),
        (Flood(8), Unknown, Throttled),
        (Flood(9), Throttled, Throttled),
        (Flood(10_072), Throttled, Throttled),
        (Refuse(401, "Unauthorized"), NotSent, NotSent),
    ],
)
async def test_each_failure_is_classified_after_one_call(sim, telegram, fault, on_create, on_edit):
    sim.fail(fault, None, times=2)
    created = await telegram.create(TO, HELLO, "k")
    sim.flood(ADA.id, 0)
    edited = await telegram.edit(TO, "1", HELLO, "k")
    assert (type(created), type(edited)) == (on_create, on_edit)
    assert len(sim.calls_to(chat=ADA.id)) == 2
    if isinstance(fault, Flood):
        assert created.wait_s == edited.wait_s == fault.seconds


async def test_a_send_that_times_out_is_unknown(sim):
    sim.fail(Hang(write="applied"))
    async with connected(sim, send_timeout_s=0.1) as telegram:
        assert isinstance(await telegram.create(TO, HELLO, "k"), Unknown)
    await sim.until(lambda: sim.texts(ADA.id) == ["Hello"])


async def test_a_message_deleted_on_arrival_is_not_worth_sending_again(sim, telegram):
    words = "Internal Server Error: sent message was immediately deleted and can't be returned"
    sim.fail(Refuse(500, words))
    assert (await telegram.create(TO, HELLO, "k")).why == "permanent"


async def test_permanent_refusals_name_their_cause(sim, telegram):
    sim.block(ADA.id)
    topic = sim.create_topic(SUPERGROUP)
    sim.delete_topic(SUPERGROUP, topic)
    sim.upgrade(BASIC_GROUP, SUPERGROUP)
    for to, cause in [
        (TO, "blocked"),
        (Destination("999"), "chat not found"),
        (Destination(str(SUPERGROUP), str(topic)), "thread not found"),
        (Destination(str(SUPERGROUP), "news"), "is a number"),
        (Destination(str(BASIC_GROUP)), f"now {SUPERGROUP}"),
    ]:
        refused = await telegram.create(to, HELLO, "k")
        assert refused.why == "permanent"
        assert cause in refused.detail


async def test_a_bad_link_is_a_markup_refusal_that_quotes_no_text(telegram):
    refused = await telegram.create(TO, Content("x", (Span("link", 0, 1, "http://private"),)), "k")
    assert refused.why == "markup"
    assert "private" not in refused.detail


async def test_typing_and_the_command_menu(sim, telegram):
    assert await telegram.typing(TO) == Accepted()
    sim.flood(ADA.id, 3)
    assert isinstance(await telegram.typing(TO), Throttled)
    assert await telegram.list_commands({"stop": "Stop the answer"}) == Accepted()
    assert sim.commands == {"stop": "Stop the answer"}


async def test_the_token_is_in_no_error_detail_or_log(sim, telegram, caplog):
    caplog.set_level(0)
    sim.fail(Refuse(400, f"no route to /bot{sim.token}/sendMessage"))
    sim.fail(Drop())
    seen = [await telegram.create(TO, HELLO, "k") for _ in range(2)]
    async with adapter(sim, token="1:wrong-Secret_part") as stranger:
        with pytest.raises(Misconfigured, match="bot token") as wrong:
            await stranger.identify()
    with pytest.raises(ValidationError, match="BotFather") as malformed:
        Telegram.Settings(**sim.settings(token="Secret_part"))
    await sim.go_down()
    seen += [await telegram.create(TO, HELLO, "k"), wrong.value, malformed.value]
    assert "Secret_part" not in f"{seen} {caplog.text}"


async def test_a_server_that_is_no_bot_api_is_named(sim, telegram):
    sim.fail(ServerError(404), "getMe")
    with pytest.raises(Misconfigured, match="api_base"):
        await telegram.identify()


def test_the_paces_never_exceed_telegrams_limits():
    def seconds_until_call(number, pace):
        return (number - pace.burst) * pace.interval_s

    abilities = Telegram.abilities
    assert seconds_until_call(2, abilities.chat_paces[0]) >= 1
    assert seconds_until_call(2, abilities.group_paces[0]) >= 1
    assert seconds_until_call(21, abilities.group_paces[1]) > 60
    assert seconds_until_call(31, abilities.account_pace) > 1


async def test_the_doctor_checks_all_three_probe_replies_and_leaves_nothing(sim, telegram):
    findings = await telegram.diagnose(TO.chat)
    assert [finding.level for finding in findings] == ["ok"] * 5
    assert sim.texts(ADA.id) == []
    sim.unknown_probe_errors = True
    assert [finding.level for finding in await telegram.diagnose(TO.chat)][2:] == ["problem"] * 3


async def test_without_a_chat_the_doctor_posts_nothing(sim):
    sim.privacy = True
    sim.updates.webhook_url = f"http://127.0.0.1/{sim.token}"
    async with connected(sim, groups="all") as telegram:
        webhook, privacy, probe = await telegram.diagnose(None)
    assert (webhook.level, privacy.level) == ("warning", "warning")
    assert sim.token not in webhook.text
    assert "--chat" in probe.text
    assert sim.calls_to("sendMessage") == []
