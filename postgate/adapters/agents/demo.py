"""A scripted agent that shows what postgate does, with no model and no account."""

import re
from typing import Annotated, Literal

import anyio
from pydantic import Field

from postgate.domain.agent import Reply, Request
from postgate.domain.markdown import escape
from postgate.domain.policy import AgentSettings

MAX_QUOTED_CHARS = 300
WORDS_PER_STEP = 10  # a step takes as long as writing this many words
SLOW_STEPS = 60

MENU = """Things to try:

- **approve** or **delete**: I ask for your permission first
- **ask**: I ask a question with choices
- **long**: a long answer with a code block
- **slow**: a job that you can end with /stop"""

SECTION = """## Part {number}

A chat message can hold only so much. When an answer outgrows it, postgate splits it between \
paragraphs where it can, counts in the platform's own units, and keeps **formatting** and code \
blocks whole in every part. If the platform asks it to wait, the rest follows afterwards, once.

"""

CODE = """```python
from postgate import Turn


async def agent(turn: Turn) -> str:
    turn.step("think")
    return f"You wrote {len(turn.text)} characters."
```

That is a whole agent. Run it with `kind: python`."""


class DemoSettings(AgentSettings):
    delay_s: Annotated[float, Field(ge=0, le=10)] = 0.04  # between words; 0 answers at once


class Demo:
    Settings = DemoSettings

    def __init__(self, settings: DemoSettings) -> None:
        self._delay_s = settings.delay_s

    @property
    def rerun(self) -> Literal["always"]:
        return "always"

    async def check(self) -> str:
        return "the built-in demo, which needs no model"

    async def run(self, request: Request, reply: Reply) -> None:
        text = "\n".join(message.text for message in request.messages)
        words = set(re.findall(r"\w+", text.lower()))
        for name in ("read_message", "search", "search", "search", "write_answer"):
            await self._work(reply, name)
        await self._say(reply, _quoted(text))
        if words & {"approve", "delete"}:
            await self._approve(reply)
        elif "ask" in words:
            await self._ask(reply)
        elif "long" in words:
            sections = "".join(SECTION.format(number=number) for number in range(1, 17))
            await self._say(reply, sections + CODE, pace=0.2)
        elif "slow" in words:
            await self._dawdle(reply)
        else:
            await self._say(reply, f"I'm the demo agent, a script with no model behind it. {MENU}")

    async def aclose(self) -> None:
        pass

    async def _approve(self, reply: Reply) -> None:
        decision = await reply.approve("Delete old-notes.txt", "rm old-notes.txt", key="delete")
        if decision in ("once", "always"):
            await self._work(reply, "delete_file")
            await self._say(reply, "Deleted, or so I pretend: the demo touches no file.")
        else:
            why = "You said no" if decision == "deny" else "Nobody answered"
            await self._say(reply, f"{why}, so I left the file alone.")

    async def _ask(self, reply: Reply) -> None:
        choice = await reply.ask("What would you like?", ("Tea", "Coffee", "Water"), key="drink")
        if choice is None:
            await self._say(reply, "Nobody answered, so I poured nothing.")
        else:
            await self._say(reply, f"Coming up: {escape(choice[:MAX_QUOTED_CHARS])}")

    async def _dawdle(self, reply: Reply) -> None:
        await self._say(reply, "This will take a while. Send /stop when you have seen enough.")
        for _ in range(SLOW_STEPS):
            await self._work(reply, "count_sheep", pace=2.5)
        await self._say(reply, f"I counted all {SLOW_STEPS} sheep.")

    async def _work(self, reply: Reply, tool: str, pace: float = 1.0) -> None:
        reply.step(tool)
        if self._delay_s:
            await anyio.sleep(self._delay_s * WORDS_PER_STEP * pace)

    async def _say(self, reply: Reply, text: str, pace: float = 1.0) -> None:
        if not self._delay_s:
            reply.write(text)
            return
        for word in re.findall(r"\S+\s*", text):
            reply.write(word)
            await anyio.sleep(self._delay_s * pace)


def _quoted(text: str) -> str:
    line = " ".join(text.split())
    if len(line) > MAX_QUOTED_CHARS:
        line = line[:MAX_QUOTED_CHARS] + "…"
    return f"You wrote:\n\n> {escape(line)}\n\n" if line else ""
