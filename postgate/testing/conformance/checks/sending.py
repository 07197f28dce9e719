"""What is sent shows as it was meant, and every failure gets its exact class."""

from bisect import bisect_right
from collections.abc import Callable

from postgate.domain.commands import MENU
from postgate.domain.content import PLACEHOLDER, Button, Content, Span, Style
from postgate.domain.inbound import Press
from postgate.domain.layout import CUT_MARK, REPEAT_MARK
from postgate.domain.outcomes import Accepted, NotSent, Refused, Throttled, Unknown
from postgate.domain.platform import CanAcknowledge
from postgate.testing.conformance.checks.needs import check
from postgate.testing.conformance.harness import Chat, Fault
from postgate.testing.conformance.stage import Stage, as_read, new_key

MARKUP = (
    "a *b* **c** _d_ __e__ ~f~ ~~g~~ `h` ||i|| <b>j</b> &amp; \\* [k](https://example.com/) l\n"
    "# m\n> n\n```\no\n```\n<https://example.com/|p> q"
)
STYLES: tuple[Style, ...] = ("bold", "italic", "strike", "code", "link", "quote", "pre")
BUTTONS = (Button("Allow", "a:" + "1" * 62, "👍"), Button("Deny", "d:2", "👎"))


def _styled(text: str, style: Style) -> Content:
    value = "https://example.com/a_b" if style == "link" else ""
    return Content(text, (Span(style, 0, len(text), value),))


async def _sent_every_way(stage: Stage, chat: Chat, content: Content) -> list[str]:
    """What shows after a create, and after an edit where there are edits."""
    to = await stage.open(chat)
    before = len(await stage.harness.shown(chat))
    await stage.post(to, content)
    if edits := stage.rewrites:
        await stage.edit(to, await stage.post(to, PLACEHOLDER), content)

    async def new_texts() -> list[str]:
        texts = [as_read(text) for text in (await stage.harness.texts(chat))[before:]]
        return texts if len(texts) > edits and as_read(PLACEHOLDER.text) not in texts else []

    texts: list[str] = await stage.until(new_texts, "the messages to show")
    assert len(texts) == 1 + edits
    return texts


@check()
async def messages_show_in_order_in_their_own_chat(stage: Stage) -> None:
    one, other = stage.chat(1), stage.chat(2)
    to, elsewhere = await stage.open(one), await stage.open(other)
    reply = to._replace(reply_to=stage.inbox.messages[0].id)
    ids = {await stage.post(reply, Content("café 😀")), await stage.post(to, Content("café 😀"))}
    await stage.post(elsewhere, Content("中文"))
    await stage.post(to, Content("two\nlines"))
    assert len(ids) == 2
    await stage.shows(one, "café 😀", "café 😀", "two\nlines")
    await stage.shows(other, "中文")


@check()
async def the_limit_leaves_room_beside_the_gateways_marks(stage: Stage) -> None:
    limit = stage.adapter.abilities.text
    assert limit.measure(Content(REPEAT_MARK + CUT_MARK)) < limit.size / 2


@check()
async def text_that_looks_like_markup_stays_text(stage: Stage) -> None:
    assert set(await _sent_every_way(stage, stage.chat(), Content(MARKUP))) == {as_read(MARKUP)}


@check()
async def every_style_keeps_its_words(stage: Stage) -> None:
    for style in STYLES:
        to = await stage.open(stage.chat())  # one message may allow only a few replies
        await stage.post(to, _styled(f"{style} 😀 1 < 2 & 3", style))

    async def all_shown() -> list[str]:
        texts = await stage.harness.texts(stage.chat())
        return texts if len(texts) >= len(STYLES) else []

    for style, text in zip(STYLES, await stage.until(all_shown, "the messages"), strict=True):
        assert f"{style} 😀 1 < 2 & 3" in as_read(text)


@check("mentions")
async def an_agents_text_mentions_nobody(stage: Stage) -> None:
    text = f"hi {' and '.join(stage.harness.mentions())} bye"
    for content in (Content(text), _styled(text, "bold"), _styled(f"` ``` {text}", "code")):
        await _sent_every_way(stage, stage.group(), content)
    assert list(await stage.harness.pinged(stage.group())) == []


def _repeating(unit: str) -> Callable[[int], Content]:
    return lambda size: Content(f"A{(unit * (size // len(unit) + 1))[:size]}Z")


@check()
async def the_longest_message_that_is_declared_to_fit_shows_whole(stage: Stage) -> None:
    limit = stage.adapter.abilities.text

    def in_bold(size: int) -> Content:
        content = _repeating("word ")(size)
        starts = range(6, size - 4, 10)[: limit.spans]
        return Content(content.text, tuple(Span("bold", at, at + 4) for at in starts))

    for build in (*map(_repeating, ("a", "中", "😀", '<&*_"\\ ')), in_bold):
        sizes = range(limit.size + 1)
        content = build(bisect_right(sizes, limit.size, key=lambda n: limit.measure(build(n))) - 1)
        for text in await _sent_every_way(stage, stage.chat(), content):
            # Where there is no bold, asterisks may stand for it.
            whole = (text.replace("*", "") if content.spans else text) == as_read(content.text)
            assert whole, f"{len(content.text)} characters like {content.text[:9]!r} did not fit"


@check("edit")
async def a_preview_grows_in_place_and_another_process_can_finish_it(stage: Stage) -> None:
    to = await stage.open(stage.chat())
    posted = await stage.post(to, Content("It", streaming=True))
    await stage.edit(to, posted, Content("It grows", streaming=True))
    stage.adapter = await stage.replica()
    for _ in range(2):  # an edit that changes nothing is accepted
        await stage.edit(to, posted, Content("It grows and ends."))
    await stage.shows(stage.chat(), "It grows and ends.")
    assert len(await stage.harness.ever_shown(stage.chat())) == 1


@check("delete")
async def a_deleted_message_is_gone(stage: Stage) -> None:
    to = await stage.open(stage.chat())
    posted = await stage.post(to, Content("going"))
    await stage.post(to, Content("staying"))
    stage.adapter = await stage.replica()
    assert isinstance(await stage.call(stage.adapter.delete(to, posted, new_key())), Accepted)
    await stage.shows(stage.chat(), "staying")
    again = await stage.call(stage.adapter.delete(to, posted, new_key()))
    assert isinstance(again, Accepted) or (isinstance(again, Refused) and again.why == "gone")
    if stage.rewrites:
        edited = await stage.call(stage.adapter.edit(to, posted, Content("back"), new_key()))
        assert isinstance(edited, Refused)
        assert edited.why in ("gone", "frozen")


@check("choices")
async def a_press_comes_back_with_its_data_and_its_message(stage: Stage) -> None:
    chat, question = stage.chat(), Content("May I?", buttons=BUTTONS)
    to = await stage.open(chat)
    real_buttons = stage.adapter.abilities.choices == "buttons"
    for button in BUTTONS:
        filled = button is BUTTONS[1] and stage.rewrites
        posted = await stage.post(to, PLACEHOLDER if filled else question)
        if filled:
            await stage.edit(to, posted, question)
        if real_buttons:
            assert list((await stage.harness.shown(chat))[-1].buttons) == ["Allow", "Deny"]
        await stage.harness.press(chat, button)
        data = button.data if real_buttons else button.emoji
        press = await stage.gets(Press, lambda press: press.data == data, "the press")  # noqa: B023
        assert (press.chat, press.thread, press.message_id) == (to.chat, to.thread, posted)
        assert press.sender.id == stage.harness.sender
        if isinstance(stage.adapter, CanAcknowledge):
            assert isinstance(await stage.call(stage.adapter.acknowledge(press, "Done")), Accepted)
    assert len({item.id for item in stage.inbox.items if isinstance(item, Press)}) == 2
    if stage.rewrites:
        await stage.edit(to, posted, Content("Denied."))
        assert not (await stage.harness.shown(chat))[-1].buttons


@check("typing")
async def a_typing_hint_leaves_no_message(stage: Stage) -> None:
    to = await stage.open(stage.chat())
    assert isinstance(await stage.call(stage.adapter.typing(to)), Accepted)
    await stage.shows(stage.chat())


@check("commands")
async def the_command_menu_is_accepted(stage: Stage) -> None:
    assert isinstance(await stage.call(stage.adapter.list_commands(MENU)), Accepted)


@check("throttling")
async def a_throttled_create_reports_the_wait_and_is_not_repeated(stage: Stage) -> None:
    to, key = await stage.open(stage.chat()), new_key()
    stage.harness.fail_next("throttle")
    outcome = await stage.create(to, Content("later"), key)
    assert isinstance(outcome, Throttled)
    assert outcome.wait_s >= stage.harness.throttle_s - 1
    await stage.shows(stage.chat())
    assert isinstance(await stage.create(to, Content("later"), key), Accepted)
    await stage.shows(stage.chat(), "later")


@check()
async def a_permanent_refusal_says_why(stage: Stage) -> None:
    to = await stage.open(stage.chat())
    stage.harness.fail_next("refuse")
    outcome = await stage.create(to, Content("private words"), new_key())
    assert isinstance(outcome, Refused)
    assert outcome.why == "permanent"
    assert outcome.detail
    assert "private words" not in outcome.detail
    await stage.shows(stage.chat())


@check()
async def a_create_that_cannot_connect_is_not_sent(stage: Stage) -> None:
    to = await stage.open(stage.chat())
    await stage.harness.go_down()
    assert isinstance(await stage.create(to, Content("hello?"), new_key()), NotSent)
    await stage.shows(stage.chat())


@check()
async def a_create_without_a_reply_is_unknown_and_is_not_repeated(stage: Stage) -> None:
    faults: tuple[Fault, ...] = ("lose_request", "lose_reply", "fail_after")
    for fault in faults:
        to = await stage.open(stage.chat())
        stage.harness.fail_next(fault)
        assert isinstance(
            await stage.create(to, Content(fault.replace("_", " ")), new_key()), Unknown
        ), fault
    await stage.shows(stage.chat(), "lose reply", "fail after")


@check("rewrite")
async def an_edit_without_a_reply_is_unknown_and_can_be_written_over(stage: Stage) -> None:
    to = await stage.open(stage.chat())
    posted = await stage.post(to, Content("first"))
    stage.harness.fail_next("lose_reply")
    outcome = await stage.call(stage.adapter.edit(to, posted, Content("second"), new_key()))
    assert isinstance(outcome, Unknown)
    await stage.edit(to, posted, Content("third"))
    await stage.shows(stage.chat(), "third")
