"""One turn is one task, followed by its id through questions, broken streams and restarts."""

import base64
import logging
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import aclosing, suppress

import anyio
import msgspec

from postgate.adapters.agents.a2a.client import TASK_NOT_FOUND, A2ASettings, CallFailed, Client
from postgate.adapters.agents.a2a.output import Output, Shown, checksum
from postgate.adapters.agents.a2a.wire import ENDED, WAITING, Status, Task, Update
from postgate.domain.agent import AgentFailed, AgentInterrupted, AgentLost, Json, Reply, Request
from postgate.domain.errors import PostgateError, Unreachable
from postgate.domain.text import storable
from postgate.tasks import finishing_within

log = logging.getLogger(__name__)

FIRST_POLL_S, SLOWEST_POLL_S = 0.1, 2.0
GRACE_S = 2.0  # for each thing that is finished although the run is being cancelled
INTERNAL_ERROR = -32603


class Question(msgspec.Struct):
    text: str
    is_auth: bool
    # What tells this status from a later one.
    timestamp: str | None
    message_id: str | None
    answer_sent: bool = False


class Progress(msgspec.Struct):
    """The checkpoint."""

    task: str = ""
    context: str = ""
    questions: int = 0
    question: Question | None = None  # the latest
    shown: Shown = {}


class Turn:
    def __init__(
        self, client: Client, settings: A2ASettings, request: Request, reply: Reply
    ) -> None:
        self._client = client
        self._settings = settings
        self._request = request
        self._reply = reply
        self._session = request.session
        start = request.checkpoint or {"context": request.session.get("context", "")}
        self._progress = msgspec.convert(start, Progress)
        self._status = Status()
        self._output = Output(reply, self._progress.shown, settings.max_output_chars)

    async def run(self) -> None:
        try:
            await self._work()
        finally:
            if self._reply.stopped and self._progress.task and self._status.state not in ENDED:
                await self._cancel()

    async def _work(self) -> None:
        if not self._progress.task:
            await self._send(list(self._opening_parts()))
        while True:
            question = self._progress.question
            if question and not question.answer_sent and not await self._ask(question):
                self._reply.stay_silent()
                return
            await self._follow()
            if self._status.state in ENDED:
                break
            await self._pause()
        if self._status.state != "TASK_STATE_COMPLETED":
            ending = self._status.state.removeprefix("TASK_STATE_").lower()
            cause = self._client.cause(self._status.text) or "no reason given"
            raise AgentFailed(f"the task ended as {ending}: {cause}")
        self._output.finish(self._status.text)
        await self._output.attach_files(self._status.message)

    def _opening_parts(self) -> Iterator[Json]:
        # The protocol has no place for instructions, so they are said once in each context.
        instructions = self._request.instructions
        if instructions and self._session.get("instructions") != checksum(instructions):
            yield {"text": instructions}
        if prompt := self._request.prompt:
            yield {"text": prompt}
        for said in self._request.messages:
            for file in said.attachments:
                raw = base64.b64encode(file.data).decode()
                yield {"raw": raw, "filename": file.name, "mediaType": file.media_type}

    async def _send(self, parts: list[Json]) -> None:
        progress = self._progress
        name = f"{self._request.conversation}/{self._request.id}/{progress.questions}"
        ids = {"taskId": progress.task, "contextId": progress.context}
        message = {
            "messageId": str(uuid.uuid5(uuid.NAMESPACE_URL, name)),
            "role": "ROLE_USER",
            "parts": parts,
            **{key: value for key, value in ids.items() if value},
        }
        try:
            async with aclosing(self._client.send(message)) as updates:
                if not progress.task:
                    # Without its id, the task could be neither cancelled nor resumed.
                    async with finishing_within(GRACE_S):
                        await self._take(await anext(updates, Update()))
                await self._read(updates)
        except AgentInterrupted:
            if not progress.task:
                raise
        if not progress.task and not self._settled:
            raise AgentInterrupted("the agent answered with neither a task nor a message")

    async def _read(self, updates: AsyncIterator[Update]) -> None:
        while not self._settled and (update := await anext(updates, None)):
            await self._take(update)

    async def _follow(self) -> None:
        """Watch the task until it has ended or asks something new."""
        delay_s = FIRST_POLL_S
        deadline = anyio.current_time() + self._settings.silence_s
        while not self._settled:
            task = await self._fetch()
            if self._settled:
                return
            if self._still_asks(task.status) and anyio.current_time() > deadline:
                raise AgentLost("the agent has shown no sign of getting the person's answer")
            # A task that missed our answer would never write to its stream.
            if not self._still_asks(task.status) and (await self._client.endpoint()).streaming:
                await self._subscribe()
            if not self._settled:
                await anyio.sleep(delay_s)
                delay_s = min(delay_s * 2, SLOWEST_POLL_S)

    async def _subscribe(self) -> None:
        # A task that has just ended refuses subscribers. Fetching it tells what happened.
        with suppress(CallFailed, AgentInterrupted):
            async with aclosing(self._client.subscribe(self._progress.task)) as updates:
                await self._read(updates)
        if self._status.state in ENDED:
            # A subscription may repeat a chunk that its opening snapshot held already.
            with suppress(CallFailed, AgentLost, Unreachable):
                await self._fetch()

    async def _fetch(self) -> Task:
        try:
            task = await self._client.get(self._progress.task)
        except (AgentInterrupted, CallFailed) as error:
            if isinstance(error, CallFailed) and error.code == TASK_NOT_FOUND:
                raise AgentLost(str(error)) from None
            if isinstance(error, CallFailed) and error.code != INTERNAL_ERROR:
                raise
            raise Unreachable(str(error)) from None  # reading starts no work
        await self._take(Update(task=task))
        return task

    async def _pause(self) -> None:
        progress, status = self._progress, self._status
        is_auth = status.state == "TASK_STATE_AUTH_REQUIRED"
        needs = "to be authorized" if is_auth else "an answer"
        text = storable(status.text) or f"The agent needs {needs} to go on."
        message_id = status.message.message_id if status.message else None
        progress.shown = self._output.pause()
        await self._output.attach_files(status.message)
        progress.questions += 1
        progress.question = Question(text, is_auth, status.timestamp, message_id)
        self._output = Output(self._reply, progress.shown, self._settings.max_output_chars)
        self._status = Status()
        await self._checkpoint()

    async def _ask(self, question: Question) -> bool:
        """False if the task is left waiting, because nobody answered."""
        progress = self._progress
        answer = await self._reply.ask(
            question.text,
            ("Done",) if question.is_auth else (),
            key=f"{progress.task}/{progress.questions}",
        )
        # Credentials reach an agent by another way, and it may have gone on by itself.
        if not self._still_asks((await self._fetch()).status):
            return True
        if answer is None:
            return False
        question.answer_sent = True
        await self._checkpoint()
        try:
            await self._send([{"text": answer}])
        except Unreachable:
            question.answer_sent = False
            await self._checkpoint()
            raise
        return True

    async def _take(self, update: Update) -> None:
        if task := update.task:
            await self._identify(task.id, task.context_id)
            self._output.replace(task.artifacts)
            if not self._still_asks(task.status):
                self._set_status(task.status)
            for last in task.history[-1:]:
                asked = self._progress.question and self._progress.question.message_id
                if task.status.state in ENDED and last.message_id != asked:
                    self._output.recall(last)
        elif change := update.status_update:
            await self._identify(change.task_id, change.context_id)
            self._set_status(change.status)
        elif chunk := update.artifact_update:
            await self._identify(chunk.task_id, chunk.context_id)
            self._output.add(chunk.artifact, append=chunk.append)
        elif update.message and self._progress.task and not self._progress.question:
            self._output.remark(update.message)
        elif update.message:
            await self._identify("", update.message.context_id)
            self._status = Status("TASK_STATE_COMPLETED", update.message)

    def _set_status(self, status: Status) -> None:
        self._status = status
        if status.message and not self._settled:
            self._output.remark(status.message)

    async def _identify(self, task_id: str, context_id: str) -> None:
        progress = self._progress
        progress.context = context_id or progress.context
        if task_id and not progress.task:
            progress.task = task_id
            await self._checkpoint()
        if self._session is self._request.session:
            instructions = checksum(self._request.instructions)
            self._session = {"context": progress.context, "instructions": instructions}
            if self._session != self._request.session:
                await self._reply.remember(self._session)

    @property
    def _settled(self) -> bool:
        return self._status.state in ENDED or self._status.state in WAITING

    def _still_asks(self, status: Status) -> bool:
        """A task keeps the status of its last question until the agent sets another."""
        question = self._progress.question
        if not question or status.state not in WAITING or status.timestamp != question.timestamp:
            return False
        return status.message is None or (
            status.message.message_id == question.message_id
            and (not status.text or storable(status.text) == question.text)
        )

    async def _checkpoint(self) -> None:
        await self._reply.checkpoint(msgspec.to_builtins(self._progress))

    async def _cancel(self) -> None:
        try:
            with anyio.fail_after(GRACE_S, shield=True):
                await self._client.cancel(self._progress.task)
        except (PostgateError, TimeoutError) as error:
            cause = str(error) or "no answer"
            log.warning("The A2A task of turn %s may still be running: %s", self._request.id, cause)
