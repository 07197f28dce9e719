"""The console, in a real browser."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect

from postgate.domain import posting
from tests.browser import PATIENCE_MS, open_page
from tests.simulators.model import Http, Tool
from tests.simulators.telegram import Drop, Flood, Person, Refuse
from tests.stage import until

expect.set_options(timeout=PATIENCE_MS)

HOSTILE = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


@pytest.fixture
async def page():
    async with open_page() as opened:
        yield opened


@pytest.fixture
def enter(sites, stage, page):
    """With no web channel, the printed link leads to the overview."""

    async def enter(token=None, **settings):
        site = await sites.start(**stage.settings(**settings))
        await page.goto(f"{site.url}/#token={token}" if token else site.link)
        await expect(card(page, "Channels")).to_contain_text("receiving and sending")
        return site

    return enter


def card(page, name):
    return page.get_by_role("region", name=name, exact=True)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def rows(page):
    return page.locator(".rows .row")


async def fail_in_blocked_chats(site, stage, **texts):
    for chat, text in enumerate(texts.values(), 1):
        stage.telegram.block(chat)
        ref = site.gateway.channels["tg"].ref(str(chat))
        await site.gateway.log.change(ref, lambda c, text=text: posting.tell(c, "", text))
        await until(lambda n=chat: [p.state for p in stage.posts("notice")] == ["failed"] * n)
        stage.telegram.unblock(chat)


async def test_a_blocked_bot_is_found_explained_and_retried(enter, stage, page):
    await enter()
    stage.telegram.block(101)
    stage.model.next("It comes at noon.")
    stage.telegram.say(101, "Where is my parcel?")

    await expect(card(page, "Needs attention")).to_contain_text("bot was blocked by the user")
    await expect(card(page, "Failures")).to_contain_text("1 failed")
    await card(page, "Needs attention").get_by_role("link", name="It comes at noon.").click()
    await expect(card(page, "Verdict")).to_contain_text("FailedForbidden: bot was blocked")
    await expect(card(page, "Timeline")).to_contain_text(
        re.compile(r"Attempt 1: create.*refused.*blocked by the user took \d.*trigger: due")
    )
    await expect(page.locator(".bubble.missing")).to_contain_text("not in the chat")

    stage.telegram.unblock(101)
    await button(page, "Retry").click()
    await stage.shows(101, "It comes at noon.")
    await expect(card(page, "Verdict")).to_contain_text("Delivered")
    await expect(card(page, "Timeline")).to_contain_text("retried by operator")
    await expect(page.locator(".bubble.ours .text")).to_have_text(["It comes at noon."])
    await expect(page.locator(".mark.call.bad, .mark.call.good")).to_have_count(2)
    assert stage.model.count == 1


async def test_a_flood_wait_is_found_explained_and_ends_by_itself(enter, stage, page):
    await enter()
    stage.telegram.fail(Flood(212))
    stage.model.next("Three decisions.")
    stage.telegram.say(101, "Summarise")

    await expect(card(page, "Flood waits")).to_contain_text(re.compile(r"tg:101until .*in 3 min"))
    await card(page, "Backlog").get_by_role("link", name="Three decisions.").click()
    await expect(card(page, "Verdict")).to_contain_text("WaitingFlood control until")
    await expect(card(page, "Timeline")).to_contain_text("throttled for 212 s")
    await expect(page.locator(".mark.wait")).to_have_text("wait of 3 min 32 s")
    await expect(button(page, "Retry")).to_have_count(0)

    stage.telegram.flood(101, 0)
    stage.pass_time(212)
    await expect(card(page, "Verdict")).to_contain_text("Delivered")
    await stage.shows(101, "Three decisions.")


@pytest.mark.parametrize(("write", "verb"), [("applied", "Settle as shown"), ("lost", "Retry")])
async def test_a_lost_reply_is_found_by_its_words_and_settled(enter, stage, page, write, verb):
    await enter(channel={"on_unknown": "hold"})
    stage.telegram.fail(Drop(write=write))
    no_evidence = Refuse(400, "Bad Request: something new")
    stage.telegram.fail(no_evidence, "stopMessageLiveLocation", times=1000)
    stage.model.next("Booked for seven.")
    stage.telegram.say(101, "Book a table")
    await until(lambda: [post for post in stage.posts() if "left to the operator" in post.reason])

    await page.keyboard.press("/")
    await page.keyboard.type("a table\n")
    await expect(rows(page).locator(".badge")).to_have_text(["in doubt"])
    await page.get_by_role("link", name="Booked for seven.").click()
    await expect(card(page, "Verdict")).to_contain_text("left to the operator")
    await expect(card(page, "Timeline")).to_contain_text("the connection broke")
    await expect(page.locator(".bubble.missing")).to_contain_text("may be in the chat")

    stage.telegram.heal()
    await button(page, verb).click()
    await expect(card(page, "Verdict")).to_contain_text("Delivered")
    await stage.shows(101, "Booked for seven.")


async def test_an_agents_failure_needs_attention_though_its_apology_arrived(enter, stage, page):
    await enter()
    stage.model.next(Http(400, "no such model"))
    stage.telegram.say(101, "Anyone there?")
    await stage.in_state("delivered", "notice")
    await expect(card(page, "Needs attention")).to_contain_text("no such model")
    await page.get_by_role("link", name="Anyone there?").click()
    await expect(card(page, "Verdict")).to_contain_text(re.compile("^Failed.*no such model"))


async def test_a_selection_is_retried_by_keyboard_and_holds_the_list_still(enter, stage, page):
    await page.clock.install()
    site = await enter()
    await fail_in_blocked_chats(site, stage, a="First", b="Second", c="Third")
    await page.keyboard.type("gd")
    await expect(rows(page)).to_have_count(3)
    await page.keyboard.type("jxjjx")
    await expect(page.get_by_text("2 selected · not refreshing")).to_be_visible()
    await page.evaluate("fetch('/readyz')")  # past any request that was made before the selection
    asked = []
    page.on("request", lambda request: asked.append(urlsplit(request.url).path))
    await page.clock.run_for("05:00")
    await page.evaluate("fetch('/healthz')")
    assert asked[-1:] == ["/healthz"]
    assert "/v1/posts" not in asked
    await page.keyboard.press("r")
    await expect(page.get_by_role("status")).to_have_text("Retried 2 posts.")
    await expect(rows(page).locator(".badge")).to_have_text(["delivered", "failed", "delivered"])
    await page.keyboard.press("k")  # from the row that it was on before the list changed
    await page.keyboard.press("Enter")
    await expect(page.locator(".bubble.missing")).to_contain_text("Second")
    assert [stage.telegram.texts(chat) for chat in (1, 2, 3)] == [["First"], [], ["Third"]]


async def test_a_filter_is_an_address_that_can_be_exported_and_acted_on(enter, stage, page):
    site = await enter()
    await fail_in_blocked_chats(site, stage, a="First", b="Second")
    await page.goto(f"{site.url}/deliveries")
    await expect(button(page, "failed")).to_have_text("failed2")
    await button(page, "failed").click()
    await page.get_by_label("Chat", exact=True).fill("2")
    await page.keyboard.press("Enter")
    await expect(button(page, "failed")).to_have_text("failed1")
    assert urlsplit(page.url).query == "state=failed&chat=2"
    await page.reload()
    await expect(rows(page).locator(".open")).to_have_text(["Second"])

    async with page.expect_download() as started:
        await page.get_by_role("link", name="CSV").click()
    [_, line] = (await (await started.value).path()).read_text().splitlines()
    assert line.endswith("Second")

    await button(page, "Cancel").click()
    await button(page, "Back").click()
    await button(page, "Retry").click()
    await button(page, "Retry all").click()
    await stage.shows(2, "Second")
    await expect(page.get_by_text("Nothing matches.")).to_be_visible()
    await page.go_back()
    await expect(rows(page).locator(".open")).to_have_text(["First"])

    await page.get_by_label("Since").fill("soon")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("'soon' is not a time")


async def test_a_long_list_goes_on_and_a_search_reads_past_the_first_page(enter, stage, page):
    site = await enter()
    await button(page, "Pause channel tg").click()
    await expect(card(page, "Who did what")).to_contain_text("Channel paused by operator")
    ref = site.gateway.channels["tg"].ref("1")
    for texts in (["A needle"], ["Hay"] * 260):
        await site.gateway.log.change(ref, lambda c, ts=texts: [posting.tell(c, "", t) for t in ts])
    await page.goto(f"{site.url}/deliveries")
    await button(page, "Show more").click()
    await expect(rows(page)).to_have_count(100)
    await page.get_by_label("Search").fill("needle")
    await page.keyboard.press("Enter")
    await expect(rows(page).locator(".open")).to_have_text(["A needle"])
    await button(page, "Hide text").click()
    await expect(rows(page).locator(".open")).to_have_text([re.compile("^p_")])


async def test_a_stranger_is_let_in_found_by_a_message_id_and_erased(enter, stage, page):
    site = await enter(channel={"allow": []})
    stage.telegram.say(101, "Hello")
    await button(card(page, "Waiting to pair"), "Approve").click()
    await expect(card(page, "Waiting to pair")).to_have_count(0)
    asked = stage.telegram.say(101, "My secret")
    await stage.delivered()
    assert stage.sql("SELECT approved_by FROM postgate.pairings") == [("operator",)]

    await page.get_by_label("Search").fill(str(asked.id))
    await page.keyboard.press("Enter")
    await page.get_by_role("link", name=stage.turns()[0].id).click()
    await expect(page.locator(".bubble.theirs")).to_contain_text("My secret")
    await button(page, "Erase…").click()
    await page.get_by_label("Type erase to confirm").fill("erase")
    await button(page, "Erase").click()
    await expect(page.get_by_role("status")).to_contain_text("in 1 chat")
    await expect(page.locator("main")).not_to_contain_text("My secret")
    await expect(card(page, "Verdict")).to_contain_text("Delivered")
    assert not stage.sql("SELECT FROM postgate.contents WHERE body::text ~ 'secret'")
    await page.goto(f"{site.url}/overview")
    await expect(card(page, "Who did what")).to_contain_text("Erased sender tg:101 by operator")


async def test_on_a_phone_a_reader_sees_text_as_text_and_no_verb(enter, stage, page):
    asked = []
    page.on("request", lambda request: asked.append(urlsplit(request.url).netloc))
    await page.set_viewport_size({"width": 360, "height": 700})
    site = await enter("reader", http={"read_tokens": ["reader"]})
    stage.telegram.fail(Refuse(403, f"Forbidden: {HOSTILE}"), times=9)
    stage.model.next(Tool(HOSTILE), HOSTILE + "x" * 300)
    stage.telegram.say(101, HOSTILE, sender=Person(101, HOSTILE))
    post = await stage.in_state("failed")

    for path in (
        "overview",
        "deliveries?state=failed",
        "deliveries?of=turns",
        f"deliveries/{post.id}",
    ):
        await page.goto(f"{site.url}/{path}")
        await expect(page.locator("main")).to_contain_text(HOSTILE)
        await expect(page.locator("main img, main script, [type=checkbox]")).to_have_count(0)
        await expect(
            page.get_by_role("button", name=re.compile("Retry|Pause|Erase"))
        ).to_have_count(0)
        assert await page.evaluate("document.documentElement.scrollWidth") == 360, path
    assert set(asked) == {urlsplit(site.url).netloc}


async def test_a_chart_is_read_by_keyboard_and_leads_to_its_posts(enter, stage, page):
    site = await enter()
    stage.pass_time(-600)
    await site.gateway.membership.beat()  # so that the gateway learns the time
    await fail_in_blocked_chats(site, stage, a="Earlier")
    stage.pass_time(600)
    chart = card(page, "Failures")
    await expect(chart).to_contain_text("1 failed")
    await chart.get_by_role("group").focus()
    for _ in range(15):
        await page.keyboard.press("ArrowLeft")
        if await chart.locator("strong").inner_text() == "1":
            break
    await page.keyboard.press("Enter")
    await expect(rows(page).locator(".open")).to_have_text(["Earlier"])


async def test_the_page_says_when_the_gateway_is_away(enter, sites, page):
    site = await enter()
    await sites.stop(site)
    await expect(page.get_by_role("alert")).to_have_text("The gateway cannot be reached.")
    await sites.start(http={"port": urlsplit(site.url).port})
    await expect(page.get_by_role("alert")).to_have_text("")
