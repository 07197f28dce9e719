import time
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from postgate.adapters.platforms.slack import Slack, diagnosis, render
from postgate.domain.content import PLACEHOLDER, Content, Span
from postgate.domain.errors import Misconfigured
from postgate.domain.markdown import parse
from postgate.domain.outcomes import Accepted, NotSent, Refused, Throttled, Unknown
from postgate.domain.platform import Destination, Search
from postgate.testing.conformance import Attachment, Reply
from postgate.testing.conformance.stage import upload_of
from tests.harnesses.slack import error
from tests.simulators.slack import blocks, fixtures
from tests.simulators.slack.fixtures import answer

stage, sim = fixtures.stage, fixtures.sim

ADA = Destination("D0ADA")
HELLO = Content("Hello")
REPORT = Attachment("report.pdf", "application/pdf", b"%PDF-1.7")
MANIFEST = Path(__file__).parents[3] / "docs/platforms/slack-manifest.yaml"


def search_for(key, to=ADA, content=HELLO, **more):
    return Search(to=to, key=key, content=content, began_at=time.time(), sightings=(), **more)


async def test_formatting_becomes_rich_text_with_literal_leaves(stage, sim):
    markdown = "**a [b](https://b.example)** \\*c\\*\n```\n<!here>\n```\n> `d`"
    await stage.post(ADA, parse(markdown))
    section, code, quote = sim.posted("D0ADA")[0]["blocks"][0]["elements"]
    assert section["elements"][:2] == [
        {"type": "text", "text": "a ", "style": {"bold": True}},
        {"type": "link", "text": "b", "url": "https://b.example", "style": {"bold": True}},
    ]
    assert section["elements"][2]["text"].rstrip() == " *c*"
    assert code == {"type": "rich_text_preformatted", "elements": [text("<!here>")]}
    assert quote == {"type": "rich_text_quote", "elements": [text("d", style={"code": True})]}
    assert sim.unfurled == []


def text(words, **more):
    return {"type": "text", "text": words, **more}


def test_a_link_into_the_slack_client_is_only_text():
    content = Content("open", (Span("link", 0, 4, "slack://open"),))
    assert blocks.leaves(render.message(content, "k")) == [text("open")]


PIECES = ["a", "é😀", " ", "\n", "\n\n", "**", "`", "\n```\n", "\n> ", "[x](http://x.example)", "<"]


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=25))
def test_any_answer_renders_as_valid_blocks_that_keep_its_words(pieces):
    content = parse("a" + "".join(pieces))
    message = render.message(content, "k")
    blocks.check(message["blocks"])
    assert "".join(blocks.visible_text(message).split()) == "".join(content.text.split())


@pytest.mark.parametrize(
    ("reply", "kind", "fields"),
    [
        (error("internal_error"), Unknown, {}),
        (error("fatal_error"), Unknown, {}),
        (Reply.json(200, {"ok": True}), Unknown, {}),
        (error("org_login_required"), NotSent, {}),
        (error("token_expired"), NotSent, {}),
        (error("invalid_blocks"), Refused, {"why": "markup"}),
        (error("is_archived"), Refused, {"why": "permanent"}),
        (error("rate_limited"), Throttled, {"scope": "chat"}),
        (error("ratelimited", 429, {"retry-after": "7"}), Throttled, {"wait_s": 7}),
    ],
)
async def test_each_reply_to_a_post_proves_what_slack_says_it_does(stage, reply, kind, fields):
    answer(stage, "chat.postMessage", reply)
    outcome = await stage.create(ADA, HELLO, "k")
    assert isinstance(outcome, kind)
    assert {name: getattr(outcome, name) for name in fields} == fields


async def test_edits_in_all_chats_share_one_budget_which_the_pace_stays_within(stage, sim):
    sim.enforce_rates = True
    ids = {to: await stage.post(to, HELLO) for to in (ADA, Destination("D0BO"))}
    pace = Slack.abilities.account_edit_pace
    for _ in range(pace.burst + int(60 / pace.interval_s)):
        await stage.edit(ADA, ids[ADA], HELLO)
    outcome = await stage.adapter.edit(*ids.popitem(), HELLO, "k")
    assert (type(outcome), outcome.scope) == (Throttled, "account")


async def test_a_message_past_the_workspaces_edit_window_is_frozen(stage, sim):
    id = await stage.post(ADA, HELLO)
    sim.edits_closed = True
    assert (await stage.adapter.edit(ADA, id, HELLO, "k")).why == "frozen"


async def test_a_post_to_a_members_id_can_be_edited(stage, sim):
    to = Destination("U0ADA")
    await stage.edit(to, await stage.post(to, HELLO), Content("Goodbye"))
    assert sim.texts("D0ADA") == ["Goodbye"]


async def test_a_misspelt_thread_is_not_posted_to_the_whole_channel(stage, sim):
    to = Destination("C0TEAM", "general")
    assert isinstance(await stage.create(to, HELLO, "k"), Refused)
    assert isinstance(await stage.create(to, REPORT, "k"), Refused)
    assert sim.posted("C0TEAM") == []


async def test_a_lost_send_is_found_even_if_slack_drops_its_metadata(stage, sim):
    sim.drops_metadata = True
    sent = await stage.create(ADA, HELLO, "lost")
    assert (await stage.adapter.find(search_for("lost"))).copies == (sent.message_id,)


async def test_a_reply_to_a_deleted_thread_is_found_in_the_channel(stage):
    to = Destination("C0TEAM", "1700000000.000100")
    sent = await stage.create(to, HELLO, "lost")
    assert (await stage.adapter.find(search_for("lost", to))).copies == (sent.message_id,)


async def test_a_search_in_a_busy_chat_goes_on_where_it_stopped(stage, sim):
    sent = await stage.create(ADA, HELLO, "lost")
    sim.page_size = 2
    for _ in range(10):
        sim.write("D0ADA", "chatter")
    first = await stage.adapter.find(search_for("lost"))
    second = await stage.adapter.find(search_for("lost", cursor=first.cursor))
    assert (first.extent, first.copies) == ("partial", ())
    assert (second.extent, second.copies) == ("done", (sent.message_id,))


async def test_only_placeholders_that_nobody_filled_are_litter(stage, sim):
    stray, filled, fence = [await stage.post(ADA, PLACEHOLDER) for _ in range(3)]
    await stage.edit(ADA, filled, HELLO)
    sim.write("D0ADA", PLACEHOLDER.text)
    assert (await stage.adapter.find(search_for("lost", fence=fence))).litter == (stray,)


async def test_a_search_without_the_scope_is_blind(stage, sim):
    sim.scopes.remove("im:history")
    looked = await stage.adapter.find(search_for("lost"))
    assert looked.extent == "blind"
    assert "im:history" in looked.detail


async def test_a_file_that_lost_its_key_is_neither_adopted_nor_called_absent(stage, sim):
    await stage.create(ADA, REPORT, "lost")
    del sim.posted("D0ADA")[0]["blocks"]
    content = Content("", file=upload_of(REPORT).file)
    looked = await stage.adapter.find(search_for("lost", content=content))
    assert (looked.extent, looked.copies) == ("blind", ())


@pytest.mark.parametrize("step", ["files.getUploadURLExternal", "upload/F000000"])
async def test_an_upload_that_breaks_before_it_is_shared_was_not_sent(stage, sim, step):
    answer(stage, step, "drop", applied=True)
    assert isinstance(await stage.create(ADA, REPORT, "k"), NotSent)
    assert sim.posted("D0ADA") == []


async def test_every_replica_follows_a_rotated_token(stage, sim, tmp_path):
    file = tmp_path / "token"
    file.write_text(f"{sim.token}\n")
    replicas = [stage.build(token=None, token_file=file) for _ in range(2)]
    for replica in replicas:
        await replica.identify()
    sim.rotate_token()
    file.write_text(sim.token)
    for replica in replicas:
        outcomes = [type(await replica.create(ADA, HELLO, "k")) for _ in range(2)]
        assert outcomes == [NotSent, Accepted]
    assert sim.texts("D0ADA") == ["Hello", "Hello"]


async def test_a_token_file_that_is_missing_or_wrong_is_named(stage, tmp_path):
    slack = stage.build(token=None, token_file=tmp_path / "token")
    with pytest.raises(Misconfigured, match="token_file cannot be read"):
        await slack.identify()
    (tmp_path / "token").write_text("xoxe-1-a-refresh-token")
    with pytest.raises(Misconfigured, match="token_file holds no bot token"):
        await slack.identify()


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"token": "xoxp-1", "app_token": "xapp-1"}, "begins with xoxb-"),
        ({"token": "xoxb-1", "app_token": "xoxb-1"}, "begins with xapp-"),
        ({"token": "xoxb-1", "signing_secret": ""}, "either app_token"),
        ({"app_token": "xapp-1"}, "either token or token_file"),
    ],
)
def test_settings_that_cannot_work_are_refused(given, words):
    with pytest.raises(ValidationError, match=words):
        Slack.Settings(platform="slack", **given)


async def test_the_doctor_is_content_with_the_manifest_which_asks_for_nothing_more(stage, sim):
    sim.scopes = set(yaml.safe_load(MANIFEST.read_text())["oauth_config"]["scopes"]["bot"])
    assert sim.scopes == set(diagnosis.SCOPES)
    assert {finding.level for finding in await stage.adapter.diagnose("C0TEAM")} == {"ok"}
    assert sim.posted("C0TEAM") == []


async def test_the_doctor_names_missing_scopes_a_bad_app_token_and_an_expiring_token(stage, sim):
    sim.scopes -= {"chat:write", "files:read"}
    sim.rotate_token()
    findings = await stage.build(token=sim.token, app_token="xapp-1-wrong").diagnose(None)
    assert [finding.level for finding in findings] == ["problem", "warning", "problem", "problem"]
    for finding, words in zip(
        findings, ["chat:write", "files:read", "token_file", "app_token"], strict=True
    ):
        assert words in finding.text
