"""The adapter against a third party's idea of Slack."""

import time

import pytest

from postgate.adapters.platforms.slack import Slack
from postgate.domain.content import PLACEHOLDER, Content
from postgate.domain.inbound import FileRef
from postgate.domain.markdown import parse
from postgate.domain.outcomes import Accepted
from postgate.domain.platform import Destination, Search
from postgate.testing.conformance import Attachment
from postgate.testing.conformance.stage import upload_of
from tests.simulators.emulate import emulated

pytestmark = [pytest.mark.slow_peer, pytest.mark.timeout(900)]

TOKEN = "xoxb-emulated"
SEED = {"users": [{"name": "postgate"}], "tokens": [{"token": TOKEN, "user": "postgate"}]}
GENERAL = Destination("C000000001")


@pytest.fixture
async def slack(tmp_path):
    async with emulated("slack", SEED, tmp_path) as url:
        slack = Slack(
            Slack.Settings(platform="slack", token=TOKEN, signing_secret="s", api_base=url)
        )
        await slack.identify()
        yield slack
        await slack.aclose()


async def look(slack, to, key):
    search = Search(to=to, key=key, content=PLACEHOLDER, began_at=time.time(), sightings=())
    looked = await slack.find(search)
    assert looked.extent == "done", looked
    return looked


@pytest.mark.parametrize("in_thread", [False, True])
async def test_a_message_is_found_by_its_key_until_it_is_deleted(slack, in_thread):
    parent = await slack.create(GENERAL, Content("A subject"), "parent")
    to = GENERAL._replace(thread=parent.message_id) if in_thread else GENERAL
    id = (await slack.create(to, PLACEHOLDER, "lost")).message_id
    assert (await look(slack, to, "other")).litter == (id,)

    assert await slack.edit(to, id, parse("**Done** <!here>"), "edit") == Accepted()
    assert (await look(slack, to, "lost")).copies == (id,)
    assert (await look(slack, to, "other")).litter == ()

    assert await slack.delete(to, id, "delete") == Accepted()
    assert (await look(slack, to, "lost")).copies == ()
    assert (await slack.edit(to, id, PLACEHOLDER, "edit")).why == "gone"


async def test_a_file_goes_up_is_found_and_comes_back_the_same(slack):
    file = Attachment("résumé.bin", "application/octet-stream", bytes(range(256)) * 1000)
    id = (await slack.create_file(GENERAL, upload_of(file), "lost")).message_id
    assert (await look(slack, GENERAL, "lost")).copies == (id,)
    chunks = slack.download(FileRef(id, file.name, file.media_type))
    assert b"".join([chunk async for chunk in chunks]) == file.data
    assert await slack.delete(GENERAL, id, "delete") == Accepted()


async def test_an_unknown_channel_is_refused(slack):
    refused = await slack.create(Destination("C0NOWHERE"), Content("Hello"), "k")
    assert (refused.why, refused.detail) == ("permanent", "chat.postMessage: channel_not_found")
