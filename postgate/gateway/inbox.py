"""Intake for one channel: filter, store, and only then let the adapter acknowledge."""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from postgate.domain import access, commands, intake, phrases, posting, reports
from postgate.domain.access import Person, Role
from postgate.domain.chat import Chat, ChatRef
from postgate.domain.errors import Unreachable
from postgate.domain.inbound import Inbound, Message, Press, Receipt
from postgate.domain.intake import Circumstances
from postgate.domain.platform import CanAcknowledge
from postgate.domain.text import storable
from postgate.gateway.limits import Admission, Rate, TenantLimits
from postgate.outbox.channel import Channel
from postgate.store import lookups, pairings
from postgate.store.log import Log
from postgate.store.slots import Change

T = TypeVar("T")
log = logging.getLogger(__name__)

STRANGERS_PER_MINUTE = 30
STRANGER_REPLY_S = 600.0
ACKNOWLEDGE_TIMEOUT_S = 10.0
READ_PAUSES_S = (1.0, 2.0, 5.0, 12.0)


class ChannelInbox:
    """Implements `Inbox`."""

    def __init__(
        self,
        channel: Channel,
        chat_log: Log,
        tasks: TaskGroup,
        agents: tuple[str, ...],
        tenant: TenantLimits,
        on_hearing: Callable[[], None],
    ) -> None:
        self.cursor: str | None = None
        self.deaf_at = 0.0
        self._channel, self._log, self._database = channel, chat_log, chat_log.database
        self._tasks, self._agents = tasks, agents
        self._on_hearing = on_hearing
        self._admission = Admission(channel.settings.sender_limits, tenant)
        self._pasting: dict[tuple[str, str], float] = {}  # by chat and sender: until when
        self._stranger_rate = Rate(STRANGERS_PER_MINUTE)
        self._each_stranger = Rate(1)
        self._in_order = anyio.Lock(fast_acquire=True)

    @property
    def lease(self) -> str:
        return f"listen {self._channel.account}"

    @property
    def hearing(self) -> bool:
        return time.monotonic() < self.deaf_at

    def heard(self, within_s: float) -> None:
        was_deaf = not self.hearing
        self.deaf_at = time.monotonic() + within_s
        if was_deaf:
            self._on_hearing()

    async def insist(self, read: Callable[[], Awaitable[T]]) -> T:
        for pause_s in READ_PAUSES_S:
            try:
                return await read()
            except Unreachable as error:
                await anyio.sleep(error.wait_s or pause_s)
        return await read()

    async def store(self, items: Sequence[Inbound], cursor: str | None = None) -> None:
        async with self._in_order:
            changes = await self._submit(items)
        try:
            for change in changes:
                # The log waits out every fault but the item's own. An item that can never be
                # stored has been logged, and must not block those behind it.
                await change.settled()
        finally:
            # All or none: those that outlasted an outage would overtake the ones that come again.
            for change in changes:
                change.abandoned = not change.done
        if cursor is not None and cursor != self.cursor:
            place = (self._channel.account, cursor, self.lease, self._log.epoch)
            await self._database.insist(lambda: lookups.save_cursor(self._database, *place))
            self.cursor = cursor

    async def _submit(self, items: Sequence[Inbound]) -> list[Change[Any]]:
        settings, changes = self._channel.settings, []
        wanted = [_storable(item) for item in items if self._wants(item)]
        paired = await self._paired(wanted)
        placed = [(self._channel.ref(item.chat), item) for item in wanted]
        messages = [(ref.id, item.id) for ref, item in placed if isinstance(item, Message)]
        await self._admission.prepare(self._database, messages)
        for ref, item in placed:
            if isinstance(item, Receipt):
                changes.append(self._log.submit(ref, partial(reports.note_receipt, receipt=item)))
                continue
            sender = item.sender
            role = access.listed_role(sender, settings) or paired.get(sender.id)
            if role is None:
                await self._meet_stranger(ref, item)
                continue
            person = Person(sender.id, sender.name, role, sender.is_bot)
            if isinstance(item, Press):
                changes.append(self._press(ref, item, person))
            else:
                changes.append(await self._message(ref, item, person))
        return changes

    def _wants(self, item: Inbound) -> bool:
        settings = self._channel.settings
        if not isinstance(item, Message):
            return isinstance(item, Receipt) or access.concerns_us(item, settings)
        # In a group, only the first piece of a paste or an album names the bot.
        now, writer = time.monotonic(), (item.chat, item.sender.id)
        wanted = now < self._pasting.pop(writer, 0.0) or access.is_for_us(item, settings)
        if wanted and not item.direct and intake.may_go_on(item, self._channel.means):
            self._pasting = {each: until for each, until in self._pasting.items() if now < until}
            self._pasting[writer] = now + intake.PASTE_WAIT_S
        return wanted and access.concerns_us(item, settings)

    async def _paired(self, items: Sequence[Inbound]) -> dict[str, Role]:
        settings, database = self._channel.settings, self._database
        senders = (item.sender for item in items if not isinstance(item, Receipt))
        unlisted = {each.id for each in senders if not access.listed_role(each, settings)}
        if not (unlisted and settings.pairing):
            return {}
        return await database.insist(
            lambda: pairings.roles(database, self._channel.account, unlisted)
        )

    async def _message(self, ref: ChatRef, message: Message, person: Person) -> Change[None]:
        command, last_turn = commands.parse(message.text), None
        if command and command.name in commands.ABOUT_LAST_TURN:
            last_turn = await self._database.insist(
                lambda: lookups.last_turn(self._database, ref, message.thread)
            )
        refusal = self._admission.refusal((ref.id, message.id), person.id)
        known = Circumstances(self._agents, refusal, last_turn)
        means = self._channel.means
        return self._log.submit(
            ref, lambda chat: intake.receive(chat, message, person, means, known)
        )

    def _press(self, ref: ChatRef, press: Press, person: Person) -> Change[Any]:
        acknowledges = isinstance(self._channel.platform, CanAcknowledge)
        said: list[str] = []

        def decide(chat: Chat) -> None:
            verdict = intake.press(chat, press, person, self._channel.means)
            said[:] = [verdict.text] if verdict else []
            if verdict and not (verdict.applied or acknowledges):
                posting.tell_once(chat, press.thread, f"press {person.id}", verdict.text, 10.0)

        change = self._log.submit(ref, decide)
        if acknowledges:
            self._tasks.start_soon(self._acknowledge, ref, press, change, said)
        return change

    async def _acknowledge(
        self, ref: ChatRef, press: Press, change: Change[Any] | None, said: list[str]
    ) -> None:
        """It carries no content, so it bypasses the outbox. It does not bypass a flood wait."""
        platform = self._channel.platform
        assert isinstance(platform, CanAcknowledge)
        with anyio.move_on_after(ACKNOWLEDGE_TIMEOUT_S), suppress(Exception):
            if change:
                await change.settled()
            if await self._log.change(ref, lambda chat: chat.now >= chat.head.not_before):
                result = await platform.acknowledge(
                    press, said[0] if said else phrases.NO_SUCH_PROMPT
                )
                await self._log.change(ref, lambda chat: reports.note_wait(chat, result))

    async def _meet_stranger(self, ref: ChatRef, item: Message | Press) -> None:
        """Nothing that a stranger writes is stored, and replies to strangers are rationed."""
        sender, channel = item.sender, self._channel
        if isinstance(item, Press):
            if isinstance(channel.platform, CanAcknowledge) and self._stranger_rate.admits(""):
                self._tasks.start_soon(self._acknowledge, ref, item, None, [phrases.NOT_ALLOWED])
            return
        if not (self._each_stranger.admits(sender.id) and self._stranger_rate.admits("")):
            return
        log.info("Channel %s: sender %r is not allowed.", channel.name, sender.id)
        if item.direct and channel.settings.pairing and not sender.is_bot:
            database = self._database
            if code := await database.insist(lambda: pairings.code_for(database, ref, sender)):
                self._log.submit(
                    ref, lambda c: intake.greet_stranger(c, item, code, STRANGER_REPLY_S)
                )


def _storable(item: Inbound) -> Inbound:
    """Ids are compared with what was stored, so they must be stored as they are held."""
    if isinstance(item, Receipt):
        return replace(item, chat=storable(item.chat), message_id=storable(item.message_id))
    sender = replace(item.sender, id=storable(item.sender.id), name=storable(item.sender.name))
    chat, thread, id = storable(item.chat), storable(item.thread), storable(item.id)
    item = replace(item, chat=chat, thread=thread, id=id, sender=sender)
    if isinstance(item, Press):
        return replace(item, data=storable(item.data))
    return replace(item, text=storable(item.text))
