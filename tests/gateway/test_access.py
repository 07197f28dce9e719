import anyio
import pytest

from postgate.domain import phrases
from postgate.domain.inbound import Message, Sender
from postgate.store import pairings
from tests.simulators.model import Wait
from tests.simulators.telegram import ADA, BASIC_GROUP, BO, SUPERGROUP, Person
from tests.stage import until


def two_agents(stage):
    main = stage.settings()["agents"]["main"]
    return {"main": main, "expert": main | {"model": "large", "instructions": "Be exact."}}


async def test_a_stranger_gets_one_code_and_reaches_the_agent_only_while_paired(stage):
    gateway = await stage.start(channel={"allow": [ADA.id]})
    database = gateway.log.database
    for _ in range(5):
        stage.telegram.say(BO.id, "let me in")
    code = (await stage.sees(BO.id, "pairing code")).formatting[0][1]
    await stage.settled()
    assert (len(stage.telegram.texts(BO.id)), stage.model.count) == (1, 0)
    assert not stage.sql("SELECT 1 FROM postgate.contents WHERE body::text ~ 'let me in'")

    assert not await pairings.approve(database, "another tenant", code, "user", "a test")
    assert await pairings.approve(database, None, code.lower(), "user", "a test")
    stage.telegram.say(BO.id, "thanks")
    await stage.sees(BO.id, "thanks")

    assert await pairings.revoke(database, None, "tg", str(BO.id))
    stage.telegram.say(BO.id, "still here?")
    await stage.settled()
    assert stage.model.count == 1


async def test_a_code_runs_out(stage):
    gateway = await stage.start(channel={"allow": []})
    stage.telegram.say(BO.id, "hello")
    code = (await stage.sees(BO.id, "pairing code")).formatting[0][1]
    stage.sql("UPDATE postgate.pairings SET expires_at = now()")
    assert not await pairings.approve(gateway.log.database, None, code, "user", "a test")


async def test_a_crowd_of_strangers_gets_a_bounded_number_of_replies(stage):
    await stage.start(channel={"allow": [ADA.id]})
    for chat in range(1000, 1100):
        stage.telegram.say(chat, "hello", sender=Person(chat, "Someone"))
    stage.telegram.say(ADA.id, "me")
    await stage.shows(ADA.id, "me")
    await stage.settled()
    assert len(stage.posts("notice")) == pairings.MAX_OPEN_CODES


@pytest.mark.parametrize("channel", [{"allow": [ADA.id]}, {"chats": [ADA.id, SUPERGROUP]}])
async def test_an_unlisted_sender_or_chat_is_ignored_in_a_group(stage, channel):
    await stage.start(channel=channel)
    stage.telegram.say(BASIC_GROUP, f"@{stage.telegram.username} hi", sender=BO)
    stage.telegram.say(ADA.id, "me")
    await stage.shows(ADA.id, "me")
    assert (stage.telegram.ever_shown(BASIC_GROUP), stage.model.count) == ([], 1)


async def test_a_route_picks_the_agent_and_adds_its_instructions(stage):
    route = {"sender": BO.id, "agent": "expert", "instructions": "Bo likes tables."}
    await stage.start(channel={"agent": "main", "routes": [route]}, agents=two_agents(stage))
    for count, person in enumerate((ADA, BO), 1):
        stage.telegram.say(person.id, "hi")
        await stage.delivered(count)
    for_ada, for_bo = (call.body for call in stage.model.calls)
    assert (for_ada["model"], for_bo["model"]) == ("tiny", "large")
    assert for_bo["messages"][0]["content"] == "Be exact.\n\nBo likes tables."


async def test_an_admin_can_choose_the_agent_and_a_user_cannot(stage):
    await stage.start(channel={"agent": "main", "admins": [ADA.id]}, agents=two_agents(stage))
    for count, person in enumerate((ADA, BO), 1):
        stage.telegram.say(person.id, "/agent Expert")
        stage.telegram.say(person.id, "hi")
        await stage.delivered(count)
    assert [call.body["model"] for call in stage.model.calls] == ["large", "tiny"]


async def test_another_tenants_agent_cannot_be_chosen(stage):
    agents = two_agents(stage)
    agents["expert"]["tenant"] = "acme"
    await stage.start(channel={"admins": [ADA.id]}, agents=agents, tenants={"acme": {}})
    stage.telegram.say(ADA.id, "/agent expert")
    assert "expert" not in (await stage.sees(ADA.id, "Choose with")).text


@pytest.mark.parametrize("whose", ["sender", "tenant"])
async def test_a_rate_limit_is_told_once_and_does_not_hold_back_stop(stage, whose):
    limits = {"messages_per_minute": 2}
    await stage.start(
        channel={"busy": "queue", "sender_limits": limits if whose == "sender" else {}},
        tenants={"default": {"limits": limits if whose == "tenant" else {}}},
    )
    for n in range(6):
        stage.telegram.say(101, f"m{n}")
    await stage.delivered(2)
    stage.telegram.say(101, "/stop")
    await stage.sees(101, phrases.NOTHING_TO_STOP)
    assert sorted(stage.telegram.texts(101)) == [
        phrases.NOTHING_TO_STOP,
        phrases.TOO_FAST,
        "m0",
        "m1",
    ]


@pytest.mark.parametrize("whose", ["sender", "tenant"])
async def test_a_redelivered_message_spends_no_rate_even_after_a_restart(stage, whose):
    await stage.start()
    old = [stage.telegram.say(101, text) for text in ("one", "two")]
    await stage.sees(101, "two")
    await stage.stop()
    limits = {"messages_per_minute": 2}
    await stage.start(
        channel={"sender_limits": limits if whose == "sender" else {}},
        tenants={"default": {"limits": limits if whose == "tenant" else {}}},
    )
    for message in old:
        stage.telegram.redeliver(message)
    stage.telegram.say(101, "three")
    await stage.settled()
    assert stage.telegram.texts(101)[-1] == "three"


async def test_a_message_that_comes_again_before_it_is_stored_spends_its_rate_once(stage):
    gateway = await stage.start(channel={"sender_limits": {"messages_per_minute": 2}})
    chat, ada = str(stage.telegram.chat(101).id), Sender("101", "Ada")
    one, two = (Message(id=text, chat=chat, sender=ada, text=text) for text in ("one", "two"))
    await gateway.inboxes["tg"].store([one, one, one, two])
    await stage.settled()
    assert " ".join(stage.telegram.texts(101)).split() == ["one", "two"]


@pytest.mark.parametrize("whose", ["sender", "tenant"])
async def test_past_the_limit_on_waiting_messages_the_sender_is_told(stage, whose):
    limits = {"waiting_messages": 2}
    await stage.start(
        channel={"sender_limits": limits if whose == "sender" else {}},
        tenants={"default": {"limits": limits if whose == "tenant" else {}}},
    )
    go_on = anyio.Event()
    stage.model.next(Wait(go_on), "first")
    stage.telegram.say(101, "start")
    await until(lambda: stage.model.count)
    for n in range(5):
        stage.telegram.say(101, f"m{n}")
    await stage.shows(101, phrases.TOO_MANY_WAITING)
    go_on.set()
    await stage.shows(101, phrases.TOO_MANY_WAITING, "first", "m0\n\nm1")


@pytest.mark.parametrize("whose", ["sender", "tenant"])
async def test_past_a_concurrency_limit_a_turn_waits_on_any_number_of_replicas(stage, whose):
    limits = {"concurrent_turns": 1}
    for _ in range(2):
        await stage.start(
            channel={"sender_limits": limits if whose == "sender" else {}},
            tenants={"default": {"limits": limits if whose == "tenant" else {}}},
        )
    go_on = anyio.Event()
    stage.model.next(Wait(go_on), "first")
    stage.telegram.say(ADA.id, "start")
    await until(lambda: stage.model.count)
    stage.telegram.say(BASIC_GROUP, f"@{stage.telegram.username} second", sender=ADA)
    await stage.shows(BASIC_GROUP, phrases.QUEUED)
    await anyio.sleep(0.7)
    assert stage.model.count == 1
    go_on.set()
    await stage.shows(BASIC_GROUP, phrases.QUEUED, "Ada: second")


async def test_two_bots_cannot_keep_each_other_talking(stage):
    await stage.start(channel={"allow_bots": True})
    stage.model.script = ["Indeed."]
    stage.telegram.say(BASIC_GROUP, f"@{stage.telegram.username} hello", sender=ADA)
    other_bot = {"from": {"id": 900, "is_bot": True, "first_name": "Parrot"}}
    answered = 0
    for _ in range(10):
        await stage.settled()
        for message in stage.telegram.visible(BASIC_GROUP)[answered:]:
            stage.telegram.say(BASIC_GROUP, "Quite.", reply_to=message, **other_bot)
            answered += 1
    assert len(stage.telegram.ever_shown(BASIC_GROUP)) == 4

    stage.telegram.say(BASIC_GROUP, f"@{stage.telegram.username} still there?", sender=ADA)
    await stage.delivered(5)
