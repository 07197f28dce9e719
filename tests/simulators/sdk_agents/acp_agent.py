"""An agent on the official ACP SDK. Its sessions and its ledger are files in the working folder.

Its argument says how it reloads sessions: load, load-late (replay after reply), resume or forget.
"""

# ruff: noqa: ASYNC221, ASYNC240

import asyncio
import json
import os
import signal
import subprocess
import sys
import uuid
from base64 import b64encode
from pathlib import Path

import acp
from acp import schema

RELOADING = sys.argv[1]
OPTIONS = [
    schema.PermissionOption(option_id=f"id-{kind}", name=kind, kind=kind)
    for kind in ("allow_always", "allow_once", "reject_always", "reject_once")
]
FORMS = {
    "question": {"city": {"type": "string"}},
    "form": {
        "size": {"type": "string", "oneOf": [{"const": "s", "title": "Small"}]},
        "count": {"type": "integer", "title": "How many?"},
        "gift": {"type": "boolean"},
    },
}


def note(what, detail=""):
    with open("ledger", "a") as ledger:
        ledger.write(json.dumps([what, detail]) + "\n")


def raw(data):
    os.set_blocking(1, True)
    os.write(1, data)


def chunk(text, role="agent", **fields):
    content = {"type": "text", "text": text}
    return {"sessionUpdate": f"{role}_message_chunk", "content": content, **fields}


class Agent:
    def __init__(self):
        self.sessions = {}
        self.turns = {}
        self.afterthoughts = set()

    def on_connect(self, client):
        self.client = client

    async def initialize(self, protocol_version, **_):
        note("started", os.getpid())
        return schema.InitializeResponse.model_validate(
            {
                "protocolVersion": acp.PROTOCOL_VERSION,
                "agentInfo": {"name": "sdk-agent", "version": "1.0"},
                "agentCapabilities": {
                    "loadSession": RELOADING in ("load", "load-late"),
                    "promptCapabilities": {"image": True, "embeddedContext": RELOADING == "load"},
                    "sessionCapabilities": {"resume": {}} if RELOADING == "resume" else {},
                },
            }
        )

    async def new_session(self, cwd, **_):
        session_id = uuid.uuid4().hex
        self.sessions[session_id] = []
        return schema.NewSessionResponse(session_id=session_id)

    async def resume_session(self, session_id, **_):
        if session_id not in self.sessions:  # like real agents, it trusts its memory
            if not (file := Path(f"{session_id}.session")).exists():
                raise acp.RequestError.resource_not_found(session_id)
            self.sessions[session_id] = json.loads(file.read_text())
        return schema.ResumeSessionResponse()

    async def load_session(self, session_id, **_):
        async def replay():
            for text in self.sessions[session_id]:
                await self.update(session_id, chunk(text, "user"))
                await self.update(session_id, chunk("An old answer."))

        await self.resume_session(session_id)
        if RELOADING == "load-late":
            self.afterthoughts.add(asyncio.create_task(replay()))
        else:
            await replay()
        return schema.LoadSessionResponse()

    async def prompt(self, session_id, prompt, **_):
        text = prompt[0].text
        note("run", text)
        note("blocks", [block.model_dump(by_alias=True, exclude_none=True) for block in prompt])
        message = text.rpartition("[New message]\n")[2]
        self.sessions[session_id].append(message)
        Path(f"{session_id}.session").write_text(json.dumps(self.sessions[session_id]))
        self.turns[session_id] = asyncio.create_task(Turn(self, session_id, message).play())
        try:
            return schema.PromptResponse(stop_reason=await self.turns[session_id] or "end_turn")
        except asyncio.CancelledError:
            return schema.PromptResponse(stop_reason="cancelled")

    async def cancel(self, session_id, **_):
        note("cancelled")
        if self.sessions[session_id][-1] not in ("approval", "deaf"):
            self.turns[session_id].cancel()

    async def update(self, session_id, update):
        sent = schema.SessionNotification.model_validate({"sessionId": "", "update": update})
        await self.client.session_update(session_id, sent.update)


class Turn:
    """Each public method but `play` is a word."""

    def __init__(self, agent, session_id, message):
        self._agent, self._session_id, self._message = agent, session_id, message

    async def play(self):
        word = self._message.partition(" ")[0]
        return await getattr(self, word if word.isalpha() else "echo", self.echo)()

    async def _update(self, update):
        await self._agent.update(self._session_id, update)

    async def _say(self, text, **fields):
        await self._update(chunk(text, **fields))

    async def _tool(self, title, **fields):
        call = {"sessionUpdate": "tool_call", "toolCallId": "call-1", "title": title}
        await self._update({**call, **fields})

    async def _permission(self, options=OPTIONS):
        call = schema.ToolCallUpdate(tool_call_id="call-1")
        answer = await self._agent.client.request_permission(self._session_id, call, options)
        outcome = getattr(answer.outcome, "option_id", "cancelled")
        note("outcome", outcome)
        return outcome

    async def _form(self, word, message):
        form = {"properties": FORMS[word], "required": list(FORMS[word])}
        mode = schema.ElicitationFormSessionMode.model_validate(
            {"sessionId": self._session_id, "requestedSchema": form}
        )
        return await self._agent.client.create_elicitation(message, mode)

    async def echo(self):
        await self._update({**chunk("Hmm."), "sessionUpdate": "agent_thought_chunk"})
        await self._say("You said: ")
        await self._say(self._message)

    async def steps(self):
        await self._tool("search: private words", kind="search", rawInput={"q": "private words"})
        done = {"toolCallId": "call-1", "status": "completed"}
        await self._update({"sessionUpdate": "tool_call_update", **done})
        await (self.slow() if "slowly" in self._message else self._say("Found it."))

    async def approval(self, options=OPTIONS):
        await self._tool("deploy", name="deploy", kind="execute", rawInput={"to": "staging"})
        if (outcome := await self._permission(options)) == "cancelled":
            return "cancelled"
        if allowed := "allow" in outcome:
            note("deploy")
        await self._say("Deployed." if allowed else "Not deployed.")
        return None

    async def forever(self):
        await self.approval([option for option in OPTIONS if option.kind == "allow_always"])

    async def impatient(self):
        await self._tool("deploy")
        self._agent.afterthoughts.add(asyncio.create_task(self._permission()))
        await self.slow()

    async def nag(self):
        await asyncio.gather(*(self._permission() for _ in range(100)))

    async def question(self):
        answer = await self._form("question", "Which city?")
        await self._say(f"Sunny in {answer.content['city']}." if answer.action == "accept" else "?")

    async def form(self):
        answer = await self._form("form", "Your order")
        await self._say(json.dumps(answer.content) if answer.action == "accept" else answer.action)

    async def slow(self):
        await self._say("Started. ")
        note("waiting")
        while not os.path.exists("released"):
            await asyncio.sleep(0.01)
        await self._say("Finished.")

    async def deaf(self):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        note("waiting")
        signal.pause()

    async def fail(self):
        raise acp.RequestError(-32603, "the agent broke")

    async def stop(self):
        _, reason, *words = self._message.split()
        for word in words:
            await self._say(word)
        return reason

    async def picture(self):
        await self._say("Here it is.")
        image = {"type": "image", "mimeType": "image/png", "data": b64encode(b"pixels").decode()}
        await self._update({"sessionUpdate": "agent_message_chunk", "content": image})

    async def recall(self):
        await self._say(", ".join(self._agent.sessions[self._session_id]))

    async def paragraphs(self):
        for text, message_id in (("O", "1"), ("ne.", "1"), ("Two.", "2")):
            await self._say(text, messageId=message_id)

    async def afterthought(self):
        async def later():
            await self.slow()
            await self._permission()

        await self._say("Done.")
        loop = asyncio.get_running_loop()
        loop.call_later(0.2, lambda: self._agent.afterthoughts.add(loop.create_task(later())))

    async def environment(self):
        await self._say(json.dumps(dict(os.environ)))

    async def read(self):
        try:
            await self._agent.client.read_text_file(session_id=self._session_id, path="ledger")
        except acp.RequestError as error:
            await self._say(str(error.code))

    async def spawn(self):
        """Leave behind a process that has left its group and its parent."""
        script = "trap '' TERM; sleep 120 >/dev/null 2>&1 & echo $!"
        pid = subprocess.check_output(["sh", "-c", script], start_new_session=True)
        note("spawned", int(pid))
        await getattr(self, self._message.partition(" ")[2])()

    async def die(self):
        print("out of memory with", os.environ.get("MODEL_KEY"), file=sys.stderr, flush=True)
        os._exit(3)

    async def raw(self):
        _, times, line = self._message.split(" ", 2)
        raw(f"{line}\n".encode() * int(times))
        await self._say("Done.")

    async def long(self):
        await self._say("x" * int(self._message.split()[1]))

    async def chatter(self):
        sys.stderr.write("log line\n" * 200_000)
        await self._say("Done.")


asyncio.run(acp.run_agent(Agent(), use_unstable_protocol=True))
