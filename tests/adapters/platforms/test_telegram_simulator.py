"""aiogram, which shares no code with the adapter, must take the simulator for Telegram."""

import pytest
from aiogram import Bot, exceptions, types
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.methods import AnswerCallbackQuery, EditMessageText, SendChatAction, SendMessage

from postgate.domain.content import Button, Content, Span
from postgate.domain.inbound import Press, Sender
from postgate.domain.platform import Destination
from tests.simulators.telegram import ADA, BASIC_GROUP, BO, SUPERGROUP, Drop, TelegramSimulator
from tests.simulators.telegram.fixtures import connected


@pytest.fixture
async def sim():
    async with TelegramSimulator() as sim:
        sim.chat(ADA.id)
        yield sim


@pytest.fixture
async def bot(sim):
    async with Bot(sim.token, AiohttpSession(api=TelegramAPIServer.from_base(sim.url))) as bot:
        yield bot


async def test_aiogram_holds_a_conversation_in_a_topic(sim, bot):
    assert (await bot.get_me()).username == "postgate_bot"
    assert (await bot.get_webhook_info()).url == ""
    topic = sim.create_topic(SUPERGROUP)
    sim.say(SUPERGROUP, "😀 @postgate_bot hi", thread=topic)
    _, asked = await bot.get_updates()
    assert asked.message.entities[0].extract_from(asked.message.text) == "@postgate_bot"
    yes = types.InlineKeyboardButton(text="Yes", callback_data="y")
    keyboard = types.InlineKeyboardMarkup(inline_keyboard=[[yes]])
    sent = await asked.message.as_(bot).reply("Sure?", reply_markup=keyboard)
    assert (sent.message_thread_id, sent.reply_to_message.text) == (topic, asked.message.text)
    press = sim.press(sim.visible(SUPERGROUP, topic)[0], "Yes")
    [pressed] = await bot.get_updates(offset=asked.update_id + 1, timeout=5)
    await pressed.callback_query.answer("Noted")
    await sent.edit_text("Done")
    assert (sim.texts(SUPERGROUP, topic), sim.toasts[press]) == (["Done"], "Noted")
    await sent.delete()
    assert [each.text for each in sim.ever_shown(SUPERGROUP)[0].versions] == ["Sure?", "Done"]


async def test_aiogram_sends_and_fetches_files(sim, bot):
    sim.send_file(ADA.id, "note.ogg", "audio/ogg", b"OggS", voice=True)
    [spoken] = await bot.get_updates()
    assert (await bot.download(spoken.message.voice)).read() == b"OggS"
    sent = await bot.send_document(ADA.id, types.BufferedInputFile(b"a,b", "prices.csv"))
    assert (sent.document.file_name, sent.document.file_size) == ("prices.csv", 3)
    sent = await bot.send_photo(ADA.id, types.BufferedInputFile(b"\x89PNG", "a.png"), caption="A")
    assert (sent.caption, (await bot.download(sent.photo[-1])).read()) == ("A", b"\x89PNG")


async def test_aiogram_recognises_the_errors(sim, bot):
    too_far = [types.MessageEntity(type="bold", offset=0, length=9)]
    for text, entities in [("x" * 4097, None), (" \n", None), ("short", too_far)]:
        with pytest.raises(exceptions.TelegramBadRequest):
            await bot.send_message(ADA.id, text, entities=entities)
    sim.upgrade(BASIC_GROUP, SUPERGROUP)
    with pytest.raises(exceptions.TelegramMigrateToChat):
        await bot.send_message(BASIC_GROUP, "hi")
    sim.block(BO.id)
    with pytest.raises(exceptions.TelegramForbiddenError):
        await bot.send_message(BO.id, "hi")
    sim.flood(ADA.id, 212)
    for _ in range(2):
        with pytest.raises(exceptions.TelegramRetryAfter):
            await bot.send_chat_action(ADA.id, "typing")
    assert len(sim.calls_in_flood) == 1
    await bot.set_webhook(f"{sim.url}/hook")
    with pytest.raises(exceptions.TelegramConflictError):
        await bot.get_updates()


async def test_plain_text_does_mention_and_copies_are_counted(sim, bot):
    for _ in range(2):
        await bot.send_message(ADA.id, "hi @someone")
    first, _ = sim.visible(ADA.id)
    sim.delete(first)
    assert (first.mentions, sim.peak_copies(ADA.id, "hi @someone")) == (["@someone"], 2)


async def test_a_stale_edit_can_land_last(sim, bot):
    sent = await bot.send_message(ADA.id, "first")
    sim.fail(Drop(write="late"), "editMessageText")
    with pytest.raises(exceptions.TelegramNetworkError):
        await sent.edit_text("stale")
    await sent.edit_text("final")
    sim.land_late()
    assert sim.texts(ADA.id) == ["stale"]


async def test_a_hasty_bot_is_throttled(sim, bot):
    async def hurry():
        for _ in range(50):
            await bot.send_message(ADA.id, "hi")

    sim.enforce_rates = True
    with pytest.raises(exceptions.TelegramRetryAfter):
        await hurry()
    assert len(sim.calls_over_rate) == 1


async def test_privacy_mode_hides_chatter_and_an_update_can_come_twice(sim, bot):
    sim.privacy = True
    sim.say(SUPERGROUP, "chatter")
    sim.redeliver(sim.say(SUPERGROUP, "/status"))
    assert [update.message.text for update in await bot.get_updates()] == ["/status"] * 2


async def test_the_adapters_calls_fit_aiograms_models(sim):
    to = Destination(str(SUPERGROUP), str(sim.create_topic(SUPERGROUP)), "1")
    spans = (Span("link", 0, 1, "https://example.com/"), Span("pre", 2, 3, "c"))
    content = Content("a b", spans, (Button("Yes", "y"),))
    async with connected(sim) as telegram:
        await telegram.edit(to, (await telegram.create(to, content, "k")).message_id, content, "k")
        await telegram.typing(to)
        press = Press(chat=to.chat, id="1", sender=Sender("1"), message_id="2", data="y")
        await telegram.acknowledge(press, "Noted")
    for model in SendMessage, EditMessageText, SendChatAction, AnswerCallbackQuery:
        [call] = sim.calls_to(model.__api_method__)
        assert not model(**call.params).model_extra
