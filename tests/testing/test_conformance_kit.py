"""The kit can fail: each of these adapters is Telegram's with one mistake."""

import logging
from dataclasses import replace

import anyio
import msgspec
import pytest

from postgate.adapters.platforms.telegram import Telegram
from postgate.domain.content import Content
from postgate.domain.inbound import Press
from postgate.domain.outcomes import Looked, NotSent, Refused, Throttled, Unknown
from postgate.testing.conformance import Chat, Conformance, open_stage
from postgate.testing.conformance.suite import CHECKS
from tests.harnesses.telegram import TelegramHarness, TelegramWebhookHarness

MISTAKES = []


def caught_by(check, saying=None, harness=TelegramHarness):
    def register(adapter):
        broken = type("Broken", (harness,), {"adapter": adapter})
        MISTAKES.append(pytest.param(broken, CHECKS[check], saying, id=adapter.__name__))

    return register


class Wrapped:
    """An inbox that passes on what `change` makes of the items."""

    def __init__(self, inbox, change):
        self.inbox, self.change, self.heard = inbox, change, inbox.heard

    async def store(self, items, cursor=None):
        await self.inbox.store([self.change(item) for item in items], cursor)


@caught_by("a_create_without_a_reply_is_unknown_and_is_not_repeated", "Accepted")
class RetriesByItself(Telegram):
    async def create(self, *call):
        outcome = await super().create(*call)
        return await super().create(*call) if isinstance(outcome, Unknown) else outcome


@caught_by("a_create_without_a_reply_is_unknown_and_is_not_repeated", "NotSent")
class TakesSilenceForFailure(Telegram):
    async def create(self, *call):
        outcome = await super().create(*call)
        return NotSent("no reply") if isinstance(outcome, Unknown) else outcome


@caught_by("a_throttled_create_reports_the_wait_and_is_not_repeated", "wait_s")
class ShortensTheWait(Telegram):
    async def create(self, *call):
        outcome = await super().create(*call)
        return Throttled(1) if isinstance(outcome, Throttled) else outcome


@caught_by("a_permanent_refusal_says_why", "a secret is in")
class QuotesItsToken(Telegram):
    async def create(self, *call):
        await super().create(*call)
        return Refused(f"refused for {self._settings.token.get_secret_value()}")


@caught_by("a_direct_message_arrives_as_it_was_written", "a secret is in")
class LogsItsToken(Telegram):
    async def identify(self):
        logging.getLogger(__name__).debug("using %s", self._settings.token.get_secret_value())
        return await super().identify()


@caught_by("the_longest_message_that_is_declared_to_fit_shows_whole", "too long")
class OverstatesItsLimit(Telegram):
    abilities = replace(Telegram.abilities, text=Telegram.abilities.text._replace(size=4097))


@caught_by("the_longest_message_that_is_declared_to_fit_shows_whole", "did not fit")
class CutsSilently(Telegram):
    async def create(self, to, content, key):
        return await super().create(to, Content(content.text[:4000]), key)


@caught_by("an_agents_text_mentions_nobody", "ada_lovelace")
class MentionsOnEdits(Telegram):
    async def edit(self, to, message_id, content, key):
        raw = {"chat_id": to.chat, "message_id": message_id, "text": content.text}
        await self._api.call("editMessageText", raw)
        return await self.typing(to)


@caught_by("repeating_a_create_that_landed_returns_the_first_message", "one more item")
class ClaimsAKey(Telegram):
    abilities = replace(Telegram.abilities, key_window_s=60)


@caught_by("a_receipt_brings_back_the_key_of_a_create_that_landed", "the receipt")
class ClaimsReceipts(Telegram):
    abilities = replace(Telegram.abilities, receipts=True)


@caught_by("a_search_finds_the_lost_create_and_not_its_earlier_twin", "0 == 1")
class NeverFinds(Telegram):
    async def find(self, search):
        return Looked("done")


@caught_by("a_search_for_a_create_that_never_landed_finds_nothing", "done")
class AdoptsAnEarlierTwin(Telegram):
    async def find(self, search):
        return await super().find(replace(search, sightings=search.sightings[:1]))


@caught_by("a_redelivered_message_keeps_its_identity", "3 == 2")
class InventsIds(Telegram):
    async def listen(self, inbox):
        await super().listen(
            Wrapped(inbox, lambda item: msgspec.structs.replace(item, id=str(anyio.current_time())))
        )


@caught_by("a_press_comes_back_with_its_data_and_its_message", "the press")
class CutsButtonData(Telegram):
    async def listen(self, inbox):
        def cut(item):
            is_press = isinstance(item, Press)
            return msgspec.structs.replace(item, data=item.data[:32]) if is_press else item

        await super().listen(Wrapped(inbox, cut))


@caught_by("a_message_that_could_not_be_stored_comes_again", "do not lose", TelegramWebhookHarness)
class AcknowledgesWhatWasNotStored(Telegram):
    async def receive(self, request, inbox):
        try:
            return await super().receive(request, inbox)
        except Exception:
            return await super().receive(request._replace(body=b"{}"), inbox)


@caught_by("a_forged_webhook_is_refused_and_blocks_nothing", "400 <= 200", TelegramWebhookHarness)
class TrustsAnyWebhook(Telegram):
    async def receive(self, request, inbox):
        headers = {"x-telegram-bot-api-secret-token": self._webhook_secret}
        return await super().receive(request._replace(headers=headers), inbox)


@caught_by("a_document_is_received_with_its_name", "PDF")
class DownloadsOneChunk(Telegram):
    async def download(self, file):
        yield b"".join([chunk async for chunk in super().download(file)])[:4096]


@pytest.mark.parametrize(("harness", "check", "saying"), MISTAKES)
async def test_the_mistake_is_caught(harness, check, saying):
    with pytest.raises(AssertionError, match=saying):
        async with open_stage(harness, patience_s=1.5) as stage:
            await check.run(stage)


def test_what_a_platform_lacks_is_not_collected():
    class Threadless(TelegramHarness):
        lacks = frozenset({"thread"})

    class Suite(Conformance):
        harnesses = (Threadless,)

    assert hasattr(Suite, "test_a_search_finds_the_lost_create_and_not_its_earlier_twin")
    assert not hasattr(Suite, "test_an_answer_stays_in_its_thread")
    assert not hasattr(Suite, "test_repeating_a_create_that_landed_returns_the_first_message")


async def test_random_faults_follow_the_seed_and_end_when_healed():
    async def outcomes():
        async with open_stage(TelegramHarness) as stage:
            to = await stage.open(Chat(1))
            stage.harness.fail_randomly({"throttle": 0.3, "lose_reply": 0.3})
            seen = [type(await stage.create(to, Content("hi"), "k")) for _ in range(30)]
            stage.harness.heal()
            for _ in range(10):
                await stage.post(to, Content("hi"))
        return seen

    first = await outcomes()
    assert len(set(first)) == 3
    assert await outcomes() == first
