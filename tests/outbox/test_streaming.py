from itertools import pairwise

import anyio

from tests.simulators.model import Drop, End, Pause, Raw, Tool, Wait, frame
from tests.simulators.telegram import BASIC_GROUP, Refuse, ServerError
from tests.stage import until

FOX = "\N{FOX FACE}"


async def test_an_answer_streams_into_one_message_and_ends_whole(stage):
    await stage.start(channel={"pacing": True})
    go_on = anyio.Event()
    stage.model.next("Step one, step", Wait(go_on), " two, done.")
    stage.telegram.say(101, "how?")
    preview = await stage.sees(101, "Step one, step")
    go_on.set()

    await stage.shows(101, "Step one, step two, done.")
    assert stage.telegram.ever_shown(101) == [preview]


async def test_without_streaming_the_answer_is_one_call(stage):
    await stage.start(channel={"stream": False})
    stage.model.next("word " * 40, Pause(0.5), "end")
    stage.telegram.say(101, "go")
    await stage.delivered()
    assert stage.attempts() == [("create", "accepted")]


async def test_a_preview_that_cannot_be_edited_is_replaced_and_then_removed(stage):
    await stage.start()
    go_on = anyio.Event()
    stage.model.next("Half of it, " * 10, Wait(go_on), "more, ", Pause(0.3), "and the rest.")
    stage.telegram.say(101, "go")
    await stage.sees(101, "Half of it")
    refusal = Refuse(400, "Bad Request: message can't be edited")
    stage.telegram.fail(refusal, "editMessageText", times=1000)
    go_on.set()

    await stage.shows(101, "Half of it, " * 10 + "more, and the rest.")
    await stage.delivered()
    assert [action for action, _ in stage.attempts()] == ["create", "edit", "create", "delete"]


async def test_a_half_message_that_cannot_be_removed_is_on_record(stage):
    await stage.start()
    go_on = anyio.Event()
    stage.model.next("Half. " * 20, Wait(go_on), "Whole.")
    stage.telegram.say(101, "go")
    half = await stage.sees(101, "Half.")
    stage.telegram.fail(Refuse(400, "Bad Request: message can't be edited"), "editMessageText")
    stage.telegram.fail(Refuse(400, "Bad Request: message can't be deleted"), "deleteMessage")
    go_on.set()

    await stage.delivered()
    assert stage.posts()[0].irremovable == [str(half.id)]


async def test_a_preview_that_outgrows_a_message_goes_on_in_the_next(stage):
    await stage.start()
    lines = [f"line {n:03} {'x' * 30}" for n in range(300)]
    chunks = ["\n".join(lines[n : n + 30]) + "\n" for n in range(0, 300, 30)]
    stage.model.next(*(action for chunk in chunks for action in (chunk, Pause(0.1))))
    stage.telegram.say(101, "count")
    await stage.delivered()

    texts = stage.telegram.texts(101)
    assert len(texts) == 3
    assert "\n".join(texts).splitlines() == lines


async def test_a_retried_model_call_replaces_the_first_try(stage):
    await stage.start()
    seen = anyio.Event()
    stage.model.next("Pack a hat", Wait(seen), Drop())
    stage.model.next("Pack a coat and boots.")
    stage.telegram.say(101, "what to wear?")
    preview = await stage.sees(101, "Pack a hat")
    seen.set()

    await stage.shows(101, "Pack a coat and boots.")
    assert stage.telegram.ever_shown(101) == [preview]


async def test_a_fragment_is_marked_when_the_model_may_not_be_asked_again(stage):
    await stage.start(agent={"rerun": False})
    stage.model.next("The three risks are: first", End())
    stage.telegram.say(101, "risks?")
    await stage.sees(101, "Interrupted")
    await stage.settled()

    [text] = stage.telegram.texts(101)
    assert text.startswith("The three risks are: first\n\nInterrupted.")
    assert (stage.model.count, stage.turns()[0].delivered) == (1, False)


async def test_emoji_survive_the_split(stage):
    await stage.start()
    stage.model.next("a" + FOX * 3000)
    stage.telegram.say(101, "foxes")
    await stage.delivered()
    assert "".join(stage.telegram.texts(101)) == "a" + FOX * 3000
    assert stage.attempts() == [("create", "accepted")] * 2


async def test_a_split_code_block_is_code_in_every_part(stage):
    await stage.start()
    lines = [f"    value_{n:03} = compute({n}, '<&>')" for n in range(200)]
    stage.model.next("```python\n" + "\n".join(lines) + "\n```")
    stage.telegram.say(101, "code")
    await stage.delivered()

    parts = stage.telegram.visible(101)
    assert len(parts) == 2
    assert [[kind for kind, _ in part.formatting] for part in parts] == [["pre"], ["pre"]]
    assert [line for part in parts for line in part.formatting[0][1].splitlines()] == lines


async def test_a_split_inside_bold_text_leaves_every_part_formatted(stage):
    await stage.start()
    stage.model.next("**" + "a < b & c " * 900 + "end** and [a link](https://example.org)")
    stage.telegram.say(101, "bold")
    await stage.delivered()

    parts = stage.telegram.visible(101)
    assert len(parts) == 3
    assert all(part.formatting[0][0] == "bold" for part in parts)
    assert not any(mark in part.text for part in parts for mark in ("**", "&lt;", "&amp;"))


async def test_words_whose_formatting_is_refused_arrive_plain(stage):
    await stage.start()
    stage.model.next("Rename **old_name** to [new_name](https://example.org/v2.1)!")
    stage.telegram.fail(Refuse(400, "Bad Request: can't parse entities: bad offset"))
    stage.telegram.say(101, "rename")

    await stage.shows(101, "Rename old_name to new_name!\nhttps://example.org/v2.1")
    assert "bold" not in dict(stage.telegram.visible(101)[0].formatting)


async def test_unclosed_markup_arrives_as_written_even_after_a_refusal(stage):
    await stage.start()
    stage.telegram.fail(Refuse(400, "Bad Request: can't parse entities: can't find end of bold"))
    stage.telegram.say(101, "Rename **old_name to new_name (v2.1)!")

    await stage.shows(101, "Rename **old_name to new_name (v2.1)!")
    assert len(stage.telegram.ever_shown(101)) == 1


async def test_a_very_long_answer_is_rendered_aside_and_arrives_in_order(stage):
    await stage.start()
    words = [f"w{n}" for n in range(20_000)]
    stage.model.next("**long** " + " ".join(words))
    stage.telegram.say(101, "everything")
    await stage.delivered()
    assert " ".join(stage.telegram.texts(101)).split() == ["long", *words]


async def test_a_streamed_answer_is_stored_once(stage):
    await stage.start()
    stage.model.next(*(action for _ in range(12) for action in ("x" * 300, Pause(0.1))))
    stage.telegram.say(101, "go")
    await stage.delivered()
    [row] = stage.sql("SELECT count(*), sum(length(body ->> 'text')) FROM postgate.contents")
    assert row[0] > 3
    assert row[1] == 12 * 300 + len("go")


async def test_a_character_split_between_deltas_is_joined(stage):
    def delta(text):
        return Raw(frame({"choices": [{"index": 0, "delta": {"content": text}}]}))

    await stage.start()
    stage.model.next(
        "x" * 90, delta("\ud83e"), Pause(0.5), delta("\udd8a"), " and ", delta("\ud83e")
    )
    stage.telegram.say(101, "fox")

    await stage.shows(101, "x" * 90 + FOX + " and \N{REPLACEMENT CHARACTER}")
    previews = stage.telegram.visible(101)[0].versions[:-1]
    assert not any("\N{REPLACEMENT CHARACTER}" in version.text for version in previews)


async def test_the_quiet_marker_never_shows(stage):
    await stage.start()
    stage.model.next("[[qu", Pause(1.2), "iet]]")
    stage.telegram.say(101, "psst")
    await until(lambda: [turn.outcome for turn in stage.turns()] == ["silent"])
    await stage.settled()
    assert stage.telegram.ever_shown(101) == []


async def test_steps_collapse_into_one_bubble(stage):
    await stage.start()
    end = anyio.Event()
    stage.model.next(Tool("search"), *[Tool("read_file")] * 3, Wait(end), "Found it.")
    stage.telegram.say(101, "look")
    await stage.shows(101, "⚙ search\n⚙ read_file (x3)")
    end.set()
    await stage.shows(101, "⚙ search\n⚙ read_file (x3)", "Found it.")


async def test_two_hundred_steps_stay_one_bubble(stage):
    await stage.start()
    steps = (action for n in range(200) for action in (Tool(f"tool{n}"), Pause(0.003)))
    stage.model.next(*steps, "Done.")
    stage.telegram.say(101, "work")
    await stage.delivered()
    await stage.settled()

    bubble, answer = stage.telegram.ever_shown(101)
    assert bubble.text.splitlines()[0] == "… 190 earlier steps"
    assert (bubble.text.splitlines()[-1], answer.text) == ("⚙ tool199", "Done.")


async def test_busy_progress_keeps_to_the_pace_and_does_not_delay_the_answer(stage):
    await stage.start(channel={"pacing": True})
    steps = (action for n in range(150) for action in (Tool(f"tool{n // 40}"), Pause(0.02)))
    stage.model.next(*steps, "Done.")
    stage.telegram.say(101, "work")
    await stage.delivered()

    calls = stage.telegram.calls_to(chat=101)
    assert min(later.at - earlier.at for earlier, later in pairwise(calls)) >= 1
    [since_the_end] = stage.sql(
        "SELECT array_agg(a.post_id = t.post_id) FROM postgate.attempts a, postgate.turns t "
        "WHERE a.started_at >= t.ended_at AND a.started_at <= t.delivered_at"
    )
    assert since_the_end[0][0] is True


async def test_bubbles_and_texts_read_in_the_order_in_which_they_came(stage):
    await stage.start()
    pause = Pause(0.4)
    stage.model.next(
        Tool("search"), pause, "Found it, checking stock", Tool("lookup"), pause, "Three left."
    )
    stage.telegram.say(101, "stock?")

    await stage.shows(101, "⚙ search", "Found it, checking stock", "⚙ lookup", "Three left.")
    await stage.settled()
    assert stage.telegram.calls_to(chat=101)[-1].text == "Three left."
    assert [len(stage.posts(kind)) for kind in ("commentary", "answer")] == [1, 1]


async def test_a_bubble_names_tools_and_keeps_their_arguments_out_of_chat_and_log(stage):
    await stage.start()
    stage.model.next(Tool("login", "password=plum-otter-41"), Pause(0.4), "In.")
    stage.telegram.say(BASIC_GROUP, f"@{stage.telegram.username} log in")

    await stage.shows(BASIC_GROUP, "⚙ login", "In.")
    assert not any("plum" in str(call.params) for call in stage.telegram.calls)
    assert not stage.sql("SELECT 1 FROM postgate.contents WHERE body::text ~ 'plum'")


async def test_a_bubble_shows_arguments_when_asked_to(stage):
    await stage.start(channel={"progress_details": True})
    stage.model.next(Tool("search", "**otters**"), Pause(0.4), "Some.")
    stage.telegram.say(101, "find")
    await stage.shows(101, "⚙ search: **otters**", "Some.")


async def test_no_bubble_shows_when_progress_is_off(stage):
    await stage.start(channel={"progress": "off"})
    stage.model.next(Tool("search"), Pause(0.4), "Found.")
    stage.telegram.say(101, "find")
    await stage.delivered()
    assert [message.text for message in stage.telegram.ever_shown(101)] == ["Found."]


async def test_a_bubble_is_removed_only_once_the_answer_is_visible(stage):
    await stage.start(channel={"progress": "remove"})
    end = anyio.Event()
    stage.model.next(Tool("search"), Wait(end), "Found.")
    stage.telegram.say(101, "find")
    bubble = await stage.sees(101, "search")
    stage.telegram.fail(ServerError(), times=2)
    end.set()

    await stage.shows(101, "Found.")
    calls = stage.telegram.calls_to(chat=101)
    shown = max(n for n, call in enumerate(calls) if call.text == "Found.")
    removed = next(n for n, call in enumerate(calls) if call.method == "deleteMessage")
    assert bubble.deleted
    assert shown < removed


async def test_words_posted_during_a_turn_are_not_shown_again_as_its_answer(stage):
    async def agent(turn):
        if turn.text == "back up":
            await turn.post("Backup done.")
        return "Backup done."

    await stage.start_with(agent)
    stage.telegram.say(101, "back up")
    await stage.delivered()
    stage.telegram.say(101, "and now?")
    await stage.delivered(2)
    assert [m.text for m in stage.telegram.ever_shown(101)] == ["Backup done."] * 2
