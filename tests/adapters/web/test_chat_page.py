"""The web chat, in a real browser."""

import base64
from urllib.parse import urlsplit

import anyio
import pytest
from playwright.async_api import expect

from postgate import Attachment
from postgate.adapters import local_chats
from tests.browser import PATIENCE_MS, open_page
from tests.simulators.model import Model, Tool, Wait
from tests.simulators.transcription import TranscriptionServer
from tests.sites import TOKEN, demo, model_agent, python_agent

expect.set_options(timeout=PATIENCE_MS)

PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture
async def page():
    async with open_page() as opened:
        yield opened


async def say(page, text):
    await page.get_by_label("Message").fill(text)
    await page.keyboard.press("Enter")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def test_an_answer_streams_into_one_bubble_and_is_the_same_after_a_reload(sites, page):
    go_on, opening = anyio.Event(), "This **opening** is long enough to be worth showing. " * 2
    async with Model([Tool("search"), Tool("search"), opening, Wait(go_on), "The end."]) as model:
        await page.goto((await sites.start(agents=model_agent(model))).link)
        await say(page, "hello")
        await expect(page.locator(".answer strong")).to_have_text(["opening"] * 2)
        assert TOKEN not in page.url
        await page.reload()
        await expect(page.locator(".answer")).to_contain_text("worth showing")
        await expect(page.locator(".delivered")).to_have_count(0)
        await expect(button(page, "Stop")).to_be_visible()
        go_on.set()
        await expect(page.locator(".answer .delivered")).to_be_visible()
    await expect(page.locator(".answer")).to_contain_text("The end.")
    await expect(button(page, "Stop")).to_be_hidden()
    await expect(page.locator("summary")).to_have_text("2 steps")
    before = await page.locator(".entry").all_text_contents()
    assert len(before) == 3
    await page.reload()
    await expect(page.locator(".entry")).to_have_text(before)
    await page.locator("summary").click()
    await expect(page.locator(".progress .body")).to_have_text("⚙ search (x2)")


async def test_buttons_decide_and_stop_stops(sites, page):
    await page.goto((await sites.start(agents=demo(0))).link)
    await say(page, "delete it")
    await button(page, "Allow once").click()
    await expect(page.locator(".prompt")).to_contain_text("✅ Allowed once")
    await expect(page.locator(".prompt button")).to_have_count(0)
    await expect(page.locator(".answer").last).to_contain_text("Deleted")
    await say(page, "ask me")
    await expect(button(page, "Tea")).to_be_visible()
    await button(page, "Stop").click()
    await expect(page.locator(".notice").last).to_have_text("Stopped.")
    await expect(button(page, "Tea")).to_have_count(0)
    await button(page, "New conversation").click()
    await expect(page.locator(".begun + .notice")).to_have_text("Started a new conversation.")


async def echo(turn):
    turn.step(HOSTILE)
    await turn.ask(HOSTILE, [HOSTILE[:40]])
    await turn.attach(Attachment(HOSTILE[:40], "text/html", HOSTILE.encode()))
    return f'{turn.text} [a](javascript:alert(1)) ![b](http://localhost:9/b.png)\n```"><b>\nc\n```'


async def test_markup_from_a_person_or_an_agent_stays_text(sites, page):
    await page.goto((await sites.start(agents=python_agent(echo))).link)
    await say(page, HOSTILE)
    await button(page, HOSTILE[:40]).click()
    await expect(page.locator(".answer .delivered")).to_be_visible()
    for kind in ("said", "progress", "prompt", "answer"):
        await expect(page.locator(f".{kind}")).to_contain_text(HOSTILE)
    await expect(page.locator("#entries :is(img, script, b, [href^=javascript])")).to_have_count(0)
    assert await page.title() == "Chat · postgate"


async def test_a_message_written_during_a_restart_is_answered_once_afterwards(sites, page):
    site = await sites.start(agents=demo(0))
    await page.goto(site.link)
    await say(page, "one")
    await expect(page.locator(".delivered")).to_have_count(1)
    await sites.stop(site)
    await expect(page.get_by_text("Reconnecting")).to_be_visible()
    await say(page, "two")
    await sites.start(agents=demo(0), http={"port": urlsplit(site.url).port})
    await expect(page.locator(".delivered")).to_have_count(2)
    await expect(page.locator(".said")).to_have_text(["one", "two"])
    await expect(page.get_by_text("Reconnecting")).to_be_hidden()


async def test_a_long_conversation_opens_at_its_end(sites, page, monkeypatch):
    monkeypatch.setattr(local_chats, "PAGE_ENTRIES", 4)
    await page.goto((await sites.start(agents=demo(0), channel={"progress": "off"})).link)
    for number in range(1, 4):
        await say(page, f"question {number}")
        await expect(page.locator(".delivered")).to_have_count(number)
    whole = await page.locator(".entry").all_text_contents()
    await page.reload()
    await expect(page.locator(".entry")).to_have_text(whole[2:])
    await expect(page.locator(".delivered").last).to_be_in_viewport()
    await button(page, "Show earlier messages").click()
    await expect(page.locator(".entry")).to_have_text(whole)
    await expect(button(page, "Show earlier messages")).to_be_hidden()


async def mirror(turn):
    for file in turn.attachments:
        await turn.attach(file)
    return turn.text


async def test_a_picture_a_document_and_a_voice_note_go_in_and_come_back(sites, page):
    async with TranscriptionServer("what I said") as ears:
        site = await sites.start(agents=python_agent(mirror), transcription=ears.settings())
        await page.goto(site.link)
        await button(page, "Record a voice note").click()
        await expect(page.locator("#record")).to_have_attribute("aria-pressed", "true")
        await anyio.sleep(1)  # of sound
        await button(page, "Record a voice note").click()
        await expect(button(page, "Remove voice.webm")).to_be_visible()
        picture = {"name": "dot.gif", "mimeType": "image/gif", "buffer": PIXEL}
        notes = {"name": "notes.txt", "mimeType": "text/plain", "buffer": b"milk"}
        await page.locator("#picker").set_input_files([picture, notes])
        await button(page, "Send").click()
        await expect(page.locator(".answer .body")).to_have_text("what I said")
    await expect(page.locator(".entry.file img")).to_have_js_property("naturalWidth", 1)
    async with page.expect_download() as download:
        await page.locator(".entry.file").get_by_text("notes.txt").click()
    assert await anyio.Path(await (await download.value).path()).read_bytes() == b"milk"


async def test_without_the_link_the_page_asks_for_a_token(sites, page):
    channels = {"web": {"platform": "web"}, "support": {"platform": "web"}}
    await page.goto((await sites.start(channels=channels, http={"read_tokens": ["reads"]})).url)
    for token in ("wrong", "reads"):
        await page.get_by_label("Token").fill(token)
        await page.keyboard.press("Enter")
        if token == "wrong":
            await expect(page.get_by_text("That token is not valid.")).to_be_visible()
    await expect(page.get_by_label("Message")).to_be_disabled()
    await page.get_by_label("Channel").select_option("support")
    await expect(page.locator("#about")).to_contain_text("support:main")
    await page.goto(page.url.replace("support", "typo"))
    await expect(page.get_by_text("There is no web channel named typo")).to_be_visible()
    await button(page, "Sign out").click()
    await expect(page.get_by_label("Token")).to_be_visible()
