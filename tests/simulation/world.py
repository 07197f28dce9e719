"""The real domain code against a simulated clock, database, platform and processes.

Everything that can happen is a timed entry in one queue, and every choice comes from the seed.
Faults strike until `CALM_AT`. After that the system has to converge by itself.
"""

import heapq
import random
from dataclasses import dataclass, field
from itertools import count

from postgate.domain import composing, intake, planner, reports, turns
from postgate.domain import events as e
from postgate.domain.access import Person
from postgate.domain.agenda import agenda_of
from postgate.domain.chat import Chat, NotLoaded, chat_ref, evolve
from postgate.domain.content import Content
from postgate.domain.draft import Draft
from postgate.domain.inbound import Message, Sender
from postgate.domain.outcomes import NotSent, Throttled, Unknown
from postgate.domain.planner import Call
from postgate.domain.policy import ChannelSettings
from tests.simulation.platform import CLASSES, QUIET_S, Platform

START = 1_000_000.0
CALM_AT = START + 60
LEASE_S = 6.0
MAX_STEPS = 20_000
ADA = Person("ada", "Ada", "user")


class OpenGate:
    holds = ()

    def ready_at(self, *, urgent, edit=False):
        return 0.0


@dataclass(eq=False)
class Process:
    epoch: int
    frozen_until: float = 0.0
    crashed: bool = False


@dataclass
class Database:
    """Commits are atomic and in order, as the version check makes them for one chat."""

    chat: Chat = field(default_factory=lambda: Chat(chat_ref("sim", "1")))
    records: list = field(default_factory=list)
    keys: dict = field(default_factory=dict)

    def commit(self, decide, now):
        looked_up = dict(self.keys)
        while True:
            chat = self.chat.fork(now, looked_up)
            try:
                value = decide(chat)
                agenda = agenda_of(chat)
                break
            except NotLoaded as missing:
                if isinstance(missing.needed, str):
                    self.chat.put(missing.needed, self.replay(missing.needed))
                else:
                    looked_up[missing.needed] = None
        self.records += chat.records
        for key, seq in chat.claims.items():
            self.keys[key] = self.records[seq - 1].event.subject or ""
        chat.compact()
        self.chat = chat
        return value, agenda

    def replay(self, name):
        subject = None
        for record in self.records:
            if record.event.subject == name:
                subject = evolve(subject, record)
        return subject


class World:
    def __init__(self, seed, evidence=None):
        self.seed = seed
        self.dice = dice = random.Random(seed)
        self.evidence_class = evidence or list(CLASSES)[seed % len(CLASSES)]
        self.platform = Platform(CLASSES[self.evidence_class])
        self.means = self.platform.evidence.means(
            ChannelSettings(
                platform="sim",
                agent="main",
                stream=dice.random() < 0.7,
                pacing=dice.random() < 0.5,
                progress=dice.choice(["keep", "remove", "off"]),
                busy=dice.choice(["collect", "queue"]),
            )
        )
        self.fault_rate = dice.choice([0.05, 0.2, 0.5])
        self.may_rerun = dice.random() < 0.7
        self.database = Database()
        self.now = START
        self.epochs = count(1)
        self.processes = [Process(next(self.epochs)) for _ in range(2)]
        self.dead = set()
        self.agenda = ()
        self.asked = []  # ids of the messages that people sent
        self.answers = {}  # by turn and run: the words of a finished run
        self.runs = []
        self.calls = []  # when each call left, and the call
        self.observers = []
        self._queue = []
        self._order = count()

    def run(self):
        for _ in range(self.dice.randint(1, 5)):
            self.after(self.dice.uniform(0, 40), self.person_writes)
        for _ in range(self.dice.randint(0, 3)):
            self.after(self.dice.uniform(0, 50), self.script_writes)
        for _ in range(round(self.fault_rate * 10)):
            self.after(self.dice.uniform(0, 50), self.strike_a_process)
        for _ in range(MAX_STEPS):
            if not self._queue:
                return self
            self.now, _, action = heapq.heappop(self._queue)
            action()
            for observe in self.observers:
                observe(self)
        raise AssertionError("it does not converge")

    def after(self, seconds, action):
        heapq.heappush(self._queue, (round(self.now + seconds, 3), next(self._order), action))

    def unlucky(self, share=1.0):
        return self.now < CALM_AT and self.dice.random() < self.fault_rate * share

    # People

    def person_writes(self):
        text = "/stop" if self.dice.random() < 0.1 else "a question"
        thread, id = self.dice.choice(["", "", "topic"]), str(self.platform.next_id())
        message = Message(chat="1", thread=thread, id=id, sender=Sender("ada"), text=text)
        self.asked.append(id)
        known = intake.Circumstances()
        for delay in (0, 30)[: 1 + self.unlucky()]:
            self.after(
                delay,
                lambda: self.anyone(lambda c: intake.receive(c, message, ADA, self.means, known)),
            )

    def script_writes(self):
        self.platform.add("", Content("sent by a script"), self.now)

    # Processes

    def anyone(self, decide):
        self.commit(self.dice.choice(self.processes), decide, retried=True)

    def on(self, process, action):
        """A crashed process does nothing more. A frozen one goes on when it wakes."""
        if process.frozen_until > self.now and not process.crashed:
            self.after(process.frozen_until - self.now, lambda: self.on(process, action))
        elif not process.crashed:
            action()

    def commit(self, process, decide, retried=False):
        if retried and process.frozen_until > self.now:
            self.after(0.2, lambda: self.anyone(decide))
            return
        if process.epoch in self.dead:
            process.epoch = next(self.epochs)

        def with_followers(chat):
            decide(chat)
            return self.start_turns(chat, process), self.plan(chat, process)

        (started, call), self.agenda = self.database.commit(with_followers, self.now)
        for turn in started:
            self.run_agent(process, turn)
        if isinstance(call, Call):
            self.after(0.002, lambda: self.on(process, lambda: self.call(process, call)))
        elif call:
            self.after(0.05, lambda: self.on(process, lambda: self.typed(process)))
        due = [entry.due_at for entry in self.agenda if not entry.owner]
        if due:
            agenda = self.agenda
            self.after(max(0.01, min(due) - self.now + 0.001), lambda: self.poll(agenda))

    def poll(self, agenda):
        """Work is found only through the agenda, as in earnest."""
        if agenda is self.agenda:
            self.anyone(lambda chat: None)

    def start_turns(self, chat, process):
        return [
            turns.start(chat, thread, self.means, process.epoch)
            for thread in list(chat.head.threads)
            if (start := turns.next_start(chat, thread)) and start.due_at <= chat.now
        ]

    def plan(self, chat, process):
        return planner.plan(chat, self.means, process.epoch, OpenGate())

    def strike_a_process(self):
        process = self.dice.choice(self.processes)
        epoch = process.epoch
        if self.dice.random() < 0.5:
            process.crashed = True
            self.processes[self.processes.index(process)] = Process(next(self.epochs))
        else:
            process.frozen_until = max(
                process.frozen_until, self.now + self.dice.choice([2, 9, 25])
            )
        if process.crashed or process.frozen_until > self.now + LEASE_S:
            self.after(LEASE_S, lambda: self.declare_dead(epoch))

    def declare_dead(self, epoch):
        self.dead.add(epoch)

        def take_over(chat):
            if any(entry.owner == epoch for entry in self.agenda):
                reports.take_over_lane(chat, epoch)
                turns.take_over_turns(chat, epoch)

        self.anyone(take_over)

    # The agent

    def run_agent(self, process, turn):
        draft, means, dice = Draft(), self.means, self.dice
        words = (f"{turn.id[2:5]}r{turn.runs}w{n}" for n in count())

        def commit(decide, preview=True):
            pieces = draft.take(preview=preview and means.streams)

            def if_current(chat):
                if self.is_current(chat, turn):
                    composing.compose(chat, turn.id, pieces, means)
                    decide(chat)

            self.commit(process, if_current)

        def act(left, text):
            if left and self.unlucky(0.1):
                commit(
                    lambda c: turns.interrupt(
                        c, turn.id, "broke", "", means, may_rerun=self.may_rerun
                    )
                )
                return
            if left > 1 and dice.random() < 0.3:
                draft.step(dice.choice(["search", "read"]), "")
                text = []
            else:
                added = [next(words) for _ in range(dice.choice([1, 3, 12]))]
                draft.write("".join(f"{word} " for word in added))
                text = text + added
            if left:
                commit(lambda chat: None)
                self.after(
                    dice.uniform(0, 2), lambda: self.on(process, lambda: act(left - 1, text))
                )
            else:
                draft.close()
                self.answers[turn.id, turn.runs] = text
                commit(lambda chat: turns.finish(chat, turn.id, means, silent=False))

        def begin():
            if found := turns.obstacle(turn, self.now, means, may_rerun=self.may_rerun):
                commit(lambda chat: turns.fail(chat, turn.id, means, *found))
            else:
                self.runs.append(turn.id)
                act(dice.randint(0, 5), [])

        self.after(dice.uniform(0.01, 1), lambda: self.on(process, begin))

    def is_current(self, chat, turn):
        return chat.turn(turn.id).is_run(turn.runs)

    # The network

    def call(self, process, call):
        # A process checks its lease before it calls, but may freeze just after the check.
        if call.attempt.owner in self.dead and self.dice.random() < 0.5:
            self.report(process, call, NotSent("lost its lease"))
            return
        self.calls.append((self.now, call))
        zombie = call.attempt.owner in self.dead
        if self.now < self.platform.flood_until:
            known = self.database.chat.head.not_before
            assert zombie or self.now >= known, "a call went out during a known flood wait"
            self.report(process, call, Throttled(self.platform.flood_until - self.now))
            return
        fault = self.unlucky() and self.dice.choice(
            ["down", "flood", "lost", "applied", "slow", "late"]
        )
        if fault == "down":
            self.report(process, call, NotSent("connection refused"))
        elif fault == "flood":
            wait_s = self.dice.choice([3, 37, 212, 3 * 3600])
            self.platform.flood_until = self.now + wait_s
            self.report(process, call, Throttled(wait_s))
        elif fault:
            delays = {
                "applied": 0,
                "slow": QUIET_S * 0.9,
                "late": QUIET_S + self.dice.uniform(0, 20),
            }
            if fault in delays and call.attempt.action != "look":
                self.after(delays[fault], lambda: self.land(call, late=fault == "late"))
            self.report(process, call, Unknown("no reply"))
        else:
            self.report(process, call, self.land(call, late=zombie))

    def land(self, call, late):
        sighted = {key.identity for key in self.database.keys if key.kind == "sent"}
        result, receipt = self.platform.apply(call, self.now, sighted, late)
        if receipt:
            noting = lambda chat: reports.note_receipt(chat, receipt)  # noqa: E731
            self.after(self.dice.uniform(0, 0.3), lambda: self.anyone(noting))
        return result

    def report(self, process, call, result):
        def record():
            self.commit(
                process, lambda chat: reports.report(chat, call.attempt, result, self.means)
            )

        self.after(self.dice.uniform(0.01, 0.5), lambda: self.on(process, record))

    def typed(self, process):
        self.commit(process, lambda chat: reports.report_typing(chat, NotSent(""), self.means))

    # What the log says

    def subjects(self, opening):
        names = [r.event.subject for r in self.database.records if isinstance(r.event, opening)]
        return [self.database.replay(name) for name in names]

    def posts(self):
        return self.subjects(e.PostOpened)

    def turns(self):
        return self.subjects(e.TurnStarted)
