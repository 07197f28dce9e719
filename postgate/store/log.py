"""The event log's writer: many chats, one statement, one commit.

Nothing is locked while Python decides. A commit checks each chat's version, and a chat that has
moved is read and decided again, so a frozen process holds nobody up and can overwrite nothing.
"""

import logging
import secrets
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import anyio
from anyio.abc import TaskGroup

from postgate.domain.chat import Chat, ChatRef
from postgate.domain.errors import Unreachable
from postgate.store import loading
from postgate.store.database import RETRY_S, Database, blames_the_data, describe
from postgate.store.fair import FairQueue
from postgate.store.signal import Signal
from postgate.store.slots import Change, Decided, Follower, Slot
from postgate.store.writing import Commit, Committed

log = logging.getLogger(__name__)
T = TypeVar("T")

MAX_BATCH = 64  # larger ones save little, and hold up the event loop for longer
# With one batch this small at a time, a tenant's flood goes a quarter slower and is little felt.
MAX_SHARED_BATCH = 16
MAX_BATCHES = 4
SLOW_BATCH_S = 0.05  # the next batch waits this long for the last, so that it can grow
CACHED_CHATS = 10_000
HELD = 100  # counted as a chat's conflicts while it cannot be written, for the longest back-off


class Log:
    def __init__(self, database: Database, *, patient: bool = True) -> None:
        """A patient log waits out an outage. Otherwise its changes fail with Unreachable."""
        self.database = database
        self.epoch = 0  # checked by every commit, unless 0
        self.followers: list[Follower] = []
        self.on_commit: list[Callable[[Decided], None]] = []
        self.on_forget: list[Callable[[], None]] = []
        self.on_fenced: Callable[[], None] = lambda: None
        self.shared = False  # by several tenants
        self.rewound = False  # a chat was found at an earlier version than it had
        self._patient = patient
        self._slots: OrderedDict[str, Slot] = OrderedDict()
        self._watched: dict[str, Slot] = {}
        self._ready = FairQueue[Slot]()
        self._wake = Signal()
        self._batches = anyio.Semaphore(MAX_BATCHES, fast_acquire=True)

    async def change(self, ref: ChatRef, decide: Callable[[Chat], T], *needs: str) -> T:
        """Commit what `decide` records. It may run more than once, so it must do nothing else."""
        return await self.submit(ref, decide, *needs).result()

    def submit(
        self, ref: ChatRef, decide: Callable[[Chat], T], *needs: str, bulk: bool = False
    ) -> Change[T]:
        """Changes to one chat are made in the order of these calls.

        Naming the subjects that it `needs` lets many changes share one read. Changes that come in
        `bulk` have a queue of their own, so that no message or answer waits behind thousands.
        """
        slot, change = self._slot(ref), Change(decide)
        slot.changes.append(change)
        slot.fresh = False
        if missing := [name for name in needs if not (slot.chat and name in slot.chat.subjects)]:
            slot.need(*missing)
        self._schedule(slot, bulk=bulk)
        return change

    def nudge(
        self, ref: ChatRef, version: int = 0, *, invited: bool = False, bulk: bool = False
    ) -> None:
        """Have followers and watchers look at a chat that is at least at this version."""
        slot = self._slot(ref)
        slot.newest = max(slot.newest, version)
        slot.invited |= invited
        self._schedule(slot, bulk=bulk)

    @contextmanager
    def watch(self, ref: ChatRef, watcher: Callable[[Chat], None]) -> Iterator[None]:
        """Call `watcher` with the chat as it is now, and whenever any process has changed it."""
        slot = self._watched[ref.id] = self._slot(ref)
        slot.watchers.append(watcher)
        try:
            if slot.chat:
                watcher(slot.chat)
            else:
                self._schedule(slot)
            yield
        finally:
            slot.watchers.remove(watcher)
            if not slot.watchers:
                del self._watched[ref.id]

    def watched(self) -> list[Slot]:
        return list(self._watched.values())

    def versions(self) -> dict[str, int]:
        return {id: slot.version for id, slot in self._slots.items() if not slot.forgotten}

    def forget(self) -> None:
        """Drop every chat from memory. Those that are in use are read again."""
        for listener in self.on_forget:
            listener()
        for slot in list(self._slots.values()):
            if slot.busy or slot.watchers or slot in self._ready:
                slot.forgotten = slot.stale = True
                self._schedule(slot)
            else:
                del self._slots[slot.ref.id]

    async def run(self) -> None:
        done = anyio.Event()
        done.set()
        async with anyio.create_task_group() as tasks:
            while True:
                while not self._ready:
                    await self._wake.wait()
                await self._batches.acquire()
                slots = self._ready.take(MAX_SHARED_BATCH if self.shared else MAX_BATCH)
                for slot in slots:
                    slot.busy, slot.again = True, False
                previous, done = done, anyio.Event()
                tasks.start_soon(self._run_batch, slots, done, tasks)
                # A batch that cannot grow any more is decided while this one commits.
                overlap = len(self._ready) >= MAX_BATCH and not self.shared
                with anyio.move_on_after(SLOW_BATCH_S):
                    await (previous if overlap else done).wait()

    def _slot(self, ref: ChatRef) -> Slot:
        if slot := self._slots.get(ref.id):
            self._slots.move_to_end(ref.id)
            slot.ref = ref
            return slot
        excess = len(self._slots) - CACHED_CHATS
        for old in list(islice(self._slots.values(), 2 if excess >= 0 else 0)):
            if old.busy or old.watchers or old in self._ready:
                self._slots.move_to_end(old.ref.id)
            else:
                del self._slots[old.ref.id]
        slot = self._slots[ref.id] = Slot(ref)
        return slot

    def _schedule(self, slot: Slot, *, bulk: bool = False) -> None:
        slot.urgent |= not bulk
        if slot.busy:
            slot.again = True
        else:
            self._ready.add(slot, (slot.ref.tenant, slot.urgent))
            self._wake.set()

    async def _run_batch(self, slots: list[Slot], done: anyio.Event, tasks: TaskGroup) -> None:
        try:
            await self._process(slots)
        finally:
            self._batches.release()
            done.set()
        for slot in slots:
            if slot.conflicts > 2:  # it is locked, or another process is racing for it
                tasks.start_soon(self._release_later, slot)
            else:
                self._release(slot)

    async def _release_later(self, slot: Slot) -> None:
        await anyio.sleep(min(0.5, 0.001 * 2 ** min(slot.conflicts, 10)))
        self._release(slot)

    def _release(self, slot: Slot) -> None:
        slot.busy = False
        if slot.changes or slot.stale or slot.again:
            self._schedule(slot, bulk=not slot.urgent)
        else:
            slot.urgent = False

    async def _process(self, slots: list[Slot]) -> None:
        unread = [slot for slot in slots if slot.needs_load]
        try:
            await self._load(unread)
            unread = []
            await self._commit(self._decide(slots))
        except Unreachable as error:
            if self._patient:
                self.database.note_outage(error)
                await anyio.sleep(RETRY_S)
            for slot in slots:
                if self._patient:
                    slot.stale = True
                    slot.changes = [change for change in slot.changes if not change.abandoned]
                else:
                    slot.fail(error)
        except Exception as error:
            for slot in unread:
                slot.stale = True
            await self._isolate(slots, error, blames_the_data(error, writing=not unread))

    async def _isolate(self, slots: list[Slot], error: Exception, bad_item: bool) -> None:
        """One bad item must not fail the others in its batch."""
        if len(slots) > 1:
            await self._process(slots[: len(slots) // 2])
            await self._process(slots[len(slots) // 2 :])
            return
        slot = slots[0]
        trouble = f"Cannot write to chat {slot.ref.chat} of {slot.ref.channel}: {describe(error)}"
        if not bad_item:
            self._hold(slot, trouble)
        elif len(slot.changes) > 1 and slot.limit > 1:
            slot.limit = 1
        else:
            log.error("%s", trouble)
            slot.fail(error, count=1)

    def _hold(self, slot: Slot, trouble: str) -> None:
        """A revoked privilege or a damaged schema is an outage: the changes wait for its end."""
        if not self._patient:
            slot.fail(Unreachable(trouble))
            return
        if slot.conflicts < HELD:
            log.error("%s. Trying again until that is mended.", trouble)
        slot.changes = [change for change in slot.changes if not change.abandoned]
        slot.stale, slot.conflicts = True, HELD

    async def _load(self, slots: list[Slot]) -> None:
        if not slots:
            return
        for slot in slots:
            if slot.forgotten:
                slot.chat, slot.agenda, slot.forgotten = None, None, False
        asked = [loading.ask(slot.ref, slot.chat, slot.wanted, slot.keys) for slot in slots]
        for slot in slots:
            slot.stale, slot.fresh = False, True
        found = await self.database.call("load_chats", asked, list[loading.Loaded])
        by_id = {loaded.id: loaded for loaded in found}
        for slot, question in zip(slots, asked, strict=True):
            loaded = by_id.get(slot.ref.id)
            version = loaded.version if loaded else 0
            purges = loaded.lane.purges if loaded else 0
            # The database has been restored, or some of the chat has been deleted.
            if slot.chat and (version < slot.version or purges != slot.chat.lane.purges):
                self.rewound |= version < slot.version and not slot.forgotten
                slot.chat, slot.stale, slot.newest = None, True, 0
                continue
            slot.chat = loading.caught_up(slot.ref, slot.chat, question, loaded)
            slot.looked_up = loading.looked_up(slot.keys, loaded)
            slot.agenda = slot.agenda if version == slot.version else None
            slot.version = slot.newest = version
            _tell(slot.watchers, slot.chat)

    def _decide(self, slots: list[Slot]) -> list[Decided]:
        batch: list[Decided] = []
        try:
            for slot in slots:
                ready = slot.chat and not slot.stale
                if decided := ready and slot.decide(self.database.clock.now(), self.followers):
                    if decided.writes or (
                        slot.invited and slot.agenda != decided.agenda and decided.outdates_agenda
                    ):
                        batch.append(decided)
                    elif slot.fresh or not decided.values:
                        self._accept(decided, wrote=False)
                    else:  # deciding on nothing is right only if the chat has not moved
                        slot.need()
        except Exception:
            for decided in batch:
                decided.undo()
            raise
        return batch

    async def _commit(self, batch: list[Decided]) -> None:
        if not batch:
            return
        commit = Commit(secrets.randbits(63), self.epoch)
        try:
            for each in batch:
                agenda = each.agenda if each.agenda != each.slot.agenda else None
                commit.add(each.before, each.after, each.slot.version, agenda)
            committed = await self._send(commit)
        except Exception:
            for decided in batch:
                decided.undo()
            raise
        lost = set(committed.lost)
        for decided in batch:
            if committed.fenced or decided.slot.ref.id in lost:
                decided.undo()
                decided.slot.need(*decided.after.claims)
                decided.slot.conflicts += 1
            else:
                self._accept(decided, wrote=True)
        if committed.fenced:
            self.on_fenced()

    async def _send(self, commit: Commit) -> Committed:
        try:
            return await self.database.call("commit_chats", commit, Committed)
        except Unreachable as error:
            if not self._patient:
                raise
            self.database.note_outage(error)
        # The reply was lost. Make sure that the commit can no longer happen, and see if it did.
        question = {"id": commit.id, "chats": commit.chats}
        return await self.database.insist(
            lambda: self.database.call("settle_commit", question, Committed)
        )

    def _accept(self, decided: Decided, *, wrote: bool) -> None:
        slot, chat = decided.slot, decided.after
        made, slot.changes = (
            slot.changes[: len(decided.values)],
            slot.changes[len(decided.values) :],
        )
        slot.chat, slot.conflicts, slot.looked_up = chat, 0, {}
        slot.invited &= slot.again
        if not slot.changes:
            slot.finish_reading()
        if wrote:
            slot.version, slot.agenda = slot.version + 1, decided.agenda
            _tell(slot.watchers, chat)
            _tell(self.on_commit, decided)
        for effect in decided.effects:
            effect.begin()
        for change, value in zip(made, decided.values, strict=True):
            change.succeed(value)
        chat.compact(slot.wanted)


def _tell(listeners: list[Callable[[T], None]], news: T) -> None:
    for listener in listeners[:]:
        try:
            listener(news)
        except Exception:  # what is committed must go ahead all the same
            log.exception("A listener of the log failed.")
