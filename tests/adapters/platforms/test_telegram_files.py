import pytest

from postgate.domain.errors import PostgateError, Unreachable
from postgate.domain.inbound import FileRef
from postgate.testing.conformance import Attachment, Chat, Reply, open_stage
from postgate.testing.conformance.checks.evidence import look, lose
from postgate.testing.conformance.checks.files import IMAGE
from postgate.testing.conformance.proxy import Fault
from tests.harnesses.telegram import TelegramHarness


@pytest.fixture
async def stage():
    async with open_stage(TelegramHarness) as stage:
        yield stage


def reference(file_id):
    return FileRef(file_id, "a.pdf", "application/pdf")


async def test_a_picture_that_telegram_turns_down_goes_as_a_document(stage):
    await stage.post(await stage.open(Chat(1)), Attachment("odd.png", "image/png", b"no picture"))
    [shown] = await stage.harness.shown(Chat(1))
    assert (shown.text, shown.file.data) == ("", b"no picture")


async def test_a_lost_photo_is_known_by_its_caption_which_mentions_nobody(stage):
    chat = Chat(1, "thread")
    to = await stage.open(chat)
    search = await lose(stage, to, IMAGE._replace(name="@ada_lovelace.png"), "lose_reply")
    await lose(stage, to, IMAGE, "lose_reply")
    assert len((await look(stage, search)).copies) == 1
    assert await stage.harness.pinged(chat) == []


async def test_a_file_over_telegrams_limit_is_not_worth_another_try(stage):
    stage.harness.sim.files["big"] = bytes(21 << 20)
    with pytest.raises(PostgateError, match="too big") as raised:
        await anext(stage.adapter.download(reference("big")))
    assert not isinstance(raised.value, Unreachable)


@pytest.mark.parametrize("path", ["/var/lib/telegram/a.pdf", "../../a.pdf"])
async def test_a_path_on_the_servers_disk_is_not_asked_for(stage, path):
    proxy = stage.harness.proxy
    reply = Reply.json(200, {"ok": True, "result": {"file_path": path}})
    proxy.inject(Fault(False, reply), when=lambda request: request.path.endswith("getFile"))
    with pytest.raises(PostgateError, match="over HTTP"):
        await anext(stage.adapter.download(reference("f")))
    assert not [request for request in proxy.requests if "a.pdf" in request.path]
