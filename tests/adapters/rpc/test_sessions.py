import psycopg

from tests.rpc import AGENT, over_socket
from tests.stage import until


async def test_a_turn_is_told_as_events_and_shows_in_the_audit(peer, database_url):
    session = await peer.create()
    assert await peer.submit(session, "work") == "streaming"
    assert await peer.next("message.complete") == {"text": "Found them.", "status": "complete"}

    ready, *events = peer.events
    assert ready == {"type": "gateway.ready", "payload": {"skin": {}}}
    assert {event["session_id"] for event in events} == {session}
    assert [event["type"] for event in events][:7] == [
        *("message.start", "message.delta", "tool.start", "tool.complete"),
        *("tool.start", "tool.complete", "message.delta"),
    ]
    start, complete = (event["payload"] for event in events[2:4])
    assert start == {"tool_id": complete["tool_id"], "name": "search", "context": "for cats"}
    deltas = (event["payload"]["text"] for event in events if event["type"] == "message.delta")
    assert "".join(deltas) == "Let me look.\n\nFound them."
    assert (await peer.call("session.history", session_id=session))["messages"] == [
        {"role": "user", "text": "work"},
        {"role": "assistant", "text": "Let me look."},
        {"role": "tool", "name": "search", "context": "for cats"},
        {"role": "tool", "name": "read", "context": ""},
        {"role": "assistant", "text": "Found them."},
    ]
    with psycopg.connect(database_url, autocommit=True) as database:
        audit = "SELECT channel FROM postgate.turns WHERE delivered"
        assert await until(lambda: database.execute(audit).fetchall()) == [("@sessions",)]


async def test_a_failed_turn_completes_with_an_error_that_hides_its_cause(peer):
    await peer.submit(await peer.create(), "fail")
    complete = await peer.next("message.complete")
    assert complete["status"] == "error"
    assert complete["text"].startswith("Sorry, I could not answer that.")
    assert "a detail" not in str(peer.frames)


async def test_sessions_are_listed_resumed_and_branched_after_a_restart(sites):
    site = await sites.start()
    async with over_socket(site) as peer:
        opening = [{"role": "user", "content": "hi"}, {"role": "assistant", "text": "hello"}]
        created = await peer.call("session.create", title="Cats", messages=opening, fast=True)
        await peer.ask(created["session_id"], "one")
    await sites.stop(site)

    async with over_socket(await sites.start()) as peer:
        stored = created["stored_session_id"]
        [listed] = (await peer.call("session.list"))["sessions"]
        assert listed.pop("started_at") > 0
        assert listed == {
            "id": stored,
            "title": "Cats",
            "preview": "hi",
            "message_count": 4,
            "source": "rpc",
        }
        assert await peer.refusal("session.history", session_id=created["session_id"]) == 4001

        resumed = await peer.call("session.resume", session_id="Cats")
        assert (resumed["resumed"], resumed["status"], resumed["inflight"]) == (
            stored,
            "idle",
            None,
        )
        assert [row["text"] for row in resumed["messages"]] == ["hi", "hello", "one", "echo one"]
        parent = resumed["session_id"]
        assert (await peer.call("session.resume", session_id=stored))["session_id"] == parent

        branch = await peer.call("session.branch", session_id=parent)
        assert (branch["title"], branch["parent"]) == ("Cats (branch)", stored)
        await peer.ask(parent, "two")
        assert await peer.ask(branch["session_id"], "recall") == "hi|hello|one|echo one"


async def test_a_waiting_turn_is_taken_up_on_another_replica(sites):
    first, second = await sites.start(), await sites.start()
    async with over_socket(first) as peer:
        created = await peer.call("session.create")
        await peer.submit(created["session_id"], "approve a")
        asked = await peer.next("approval.request")
    async with over_socket(second) as peer:
        resumed = await peer.call("session.resume", session_id=created["stored_session_id"])
        assert (resumed["running"], resumed["status"]) == (True, "waiting")
        assert resumed["inflight"] == {"user": "approve a", "assistant": "", "streaming": True}
        assert await peer.next("approval.request") == asked
        assert "result" in peer.frames[1]
        await peer.call("approval.respond", session_id=resumed["session_id"], choice="once")
        assert (await peer.next("message.complete"))["text"] == "True"


async def test_interrupt_keeps_the_fragment_and_drops_what_is_queued(peer):
    session = await peer.create()
    await peer.submit(session, "hang")
    await peer.next("message.delta")
    assert await peer.submit(session, "never") == "queued"
    assert await peer.call("session.interrupt", session_id=session) == {"status": "interrupted"}
    assert (await peer.next("status.update"))["text"] == "The queued messages were dropped."
    complete = await peer.next("message.complete")
    assert complete["status"] == "interrupted"
    assert complete["text"].startswith("Half an answer")
    assert await peer.ask(session, "next") == "echo next"


async def test_calls_sent_together_keep_their_order(peer):
    session = await peer.create()
    await peer.send("prompt.submit", session_id=session, text="hang")
    await peer.send("session.interrupt", session_id=session)
    for number in range(5):
        await peer.send("prompt.submit", session_id=session, text=str(number))
    assert (await peer.next("message.complete"))["status"] == "interrupted"
    for number in range(5):
        assert (await peer.next("message.complete"))["text"] == f"echo {number}"

    await peer.send("session.create", title="New")
    assert (await peer.call("session.list"))["sessions"][0]["title"] == "New"


async def test_an_approval_is_bound_to_its_request_and_denies_by_default(peer):
    session = await peer.create()

    async def respond(**params):
        return (await peer.call("approval.respond", session_id=session, **params))["resolved"]

    assert await respond(choice="once") == 0
    await peer.submit(session, "approve a b a c")
    first = await peer.next("approval.request")
    assert (first["command"], first["description"]) == ("rm a", "Delete a")
    assert await peer.refusal("approval.respond", session_id=session, choice="yes") == -32602
    assert await respond(choice="session", request_id=first["request_id"]) == 1
    await peer.next("approval.request")
    assert await respond(choice="once", request_id=first["request_id"]) == 0
    assert await respond() == 1
    assert (await peer.next("approval.request"))["command"] == "rm c"
    assert await respond(choice="once", all=True) == 1
    assert (await peer.next("message.complete"))["text"] == "True False True True"


async def test_a_late_allow_does_not_approve_the_next_request(peer):
    session = await peer.create()
    for every in (False, True):
        await peer.submit(session, "approve harmless")
        await peer.next("approval.request")
        await peer.call("session.interrupt", session_id=session)
        await peer.submit(session, "approve everything")
        asked = await peer.next("approval.request")
        late = await peer.call("approval.respond", session_id=session, choice="once", all=every)
        assert late == {"resolved": 0}
        assert await peer.next("approval.request") == asked
        await peer.call("approval.respond", session_id=session, choice="deny")
        assert (await peer.next("message.complete"))["text"] == "False"


async def test_a_question_is_answered_once(peer):
    session = await peer.create()
    await peer.submit(session, "ask")
    asked = await peer.next("clarify.request")
    id = asked.pop("request_id")
    assert asked == {"question": "How many?", "choices": ["2", "1"]}
    mistaken = await peer.call("approval.respond", session_id=session, request_id=id)
    assert mistaken == {"resolved": 0}
    assert await peer.call("clarify.respond", request_id=id, answer="1") == {"status": "ok"}
    assert (await peer.next("message.complete"))["text"] == "Table for 1"
    assert await peer.refusal("clarify.respond", request_id=id, answer="2") == 4009


async def test_commands_answer_their_caller_and_choose_the_agent(sites):
    agents = {"main": AGENT, "other": {"kind": "demo", "delay_s": 0}}
    async with over_socket(await sites.start(agents=agents)) as peer:
        assert await peer.refusal("session.create", profile="nobody") == 5032
        assert (await peer.call("session.create", model="gpt"))["info"]["model"] == "main"
        session = await peer.create(model="other")

        async def slash(command):
            return (await peer.call("slash.exec", session_id=session, command=command))["output"]

        assert "I'm the demo agent" in await peer.ask(session, "hello")
        assert await slash("agent main") == "From now on this conversation goes to main."
        assert await slash("/new") == "Started a new conversation."
        assert await peer.ask(session, "one") == "echo one"
        assert await slash("/retry") == ""
        await peer.next("message.complete")
        assert (await peer.call("session.history", session_id=session))["count"] == 2
        assert "/stop" in await peer.ask(session, "/help")


async def test_a_prompt_can_replace_an_earlier_one(peer):
    session = await peer.create()
    for text in ("one", "two"):
        await peer.ask(session, text)
    assert await peer.ask(session, "recall", truncate_before_user_ordinal=1) == "one|echo one"


async def test_each_mistake_has_its_code(peer):
    own = {"session_id": await peer.create()}
    for method in ("session.history", "session.branch", "session.interrupt", "prompt.submit"):
        assert await peer.refusal(method, session_id="nobody") == 4001
    for method in ("approval.respond", "slash.exec", "terminal.resize"):
        assert await peer.refusal(method) == 4001
    cut = "truncate_before_user_ordinal"
    for method, params, code in [
        ("session.resume", {}, 4006),
        ("session.resume", {"session_id": "nobody"}, 4007),
        ("session.resume", {"session_id": "no\x00body"}, -32602),
        ("session.branch", own, 4008),
        ("slash.exec", own, 4004),
        ("slash.exec", own | {"command": "/dance"}, 4018),
        ("prompt.submit", own | {"text": " "}, 4004),
        ("prompt.submit", own | {"text": "a", cut: "first"}, 4004),
        ("prompt.submit", own | {"text": "a", cut: 0}, 4018),
        ("terminal.resize", own | {"cols": "wide"}, -32602),
    ]:
        assert await peer.refusal(method, **params) == code
    assert await peer.call("terminal.resize", **own, cols=120) == {"cols": 120}
    assert await peer.call("session.close", **own) == {"closed": True}
    assert await peer.call("session.close", **own) == {"closed": False}
    assert await peer.refusal("session.history", **own) == 4001
