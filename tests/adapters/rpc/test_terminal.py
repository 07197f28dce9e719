import os
import re
import termios
from contextlib import asynccontextmanager, suppress

import anyio
import pyte
import pytest
from rich.console import Console

from postgate.adapters.rpc.terminal.rendering import lines_of
from postgate.adapters.rpc.terminal.view import View
from postgate.tasks import background
from tests.rpc import POSTGATE, environment
from tests.stage import until

ROWS, COLUMNS = 70, 100


class Terminal:
    def __init__(self, fd, process):
        self.fd, self.process, self.received = fd, process, b""
        self.screen = pyte.Screen(COLUMNS, ROWS)
        self.screen.write_process_input = self.type

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self.screen.display).strip()

    def type(self, keys):
        os.write(self.fd, keys.encode())

    async def shows(self, pattern):
        with suppress(TimeoutError):
            await until(lambda: re.search(pattern, self.text), 40)
        assert re.search(pattern, self.text), self.text

    async def read(self):
        stream = pyte.ByteStream(self.screen)
        while True:
            await anyio.wait_readable(self.fd)
            self.received += (chunk := os.read(self.fd, 65536))
            stream.feed(chunk)


@pytest.fixture
def chat(database_url, tmp_path):
    env = environment(database_url, tmp_path, TERM="xterm-256color", PYTHONUTF8="1")
    env |= {"COLUMNS": str(COLUMNS), "LINES": str(ROWS)}

    @asynccontextmanager
    async def opened(*options):
        ours, its = os.openpty()
        termios.tcsetwinsize(its, (ROWS, COLUMNS))
        streams = {"stdin": its, "stdout": its, "stderr": its}
        command = (*POSTGATE, "chat", *options)
        process = await anyio.open_process(command, env=env, cwd=tmp_path, **streams)
        try:
            async with background() as tasks:
                tasks.start_soon((terminal := Terminal(ours, process)).read)
                yield terminal
        finally:
            if process.returncode is None:
                process.terminate()
            await process.aclose()
            os.close(ours)
            os.close(its)

    return opened


async def test_a_whole_conversation_in_a_terminal(chat):
    async with chat() as terminal:
        await terminal.shows(r"postgate · main[\s\S]*›$")
        for keys, shown in [
            ("work\r", r"Let me look\.\s+Found them\.\s+⚙ search, read · [\d.]+ s\s+›$"),
            ("approve notes\r", r"Approval needed[\s\S]*rm notes[\s\S]*y allow once.*\s+›$"),
            ("y\r", r"✓ Allowed once\s+True\s+›$"),
            ("ask\r", r"How many\?[\s\S]*2\. 1[\s\S]*A number, or your own words\s+›$"),
            ("2\r", r"Table for 1\s+›$"),
            ("hang\r", r"Half an answer[\s\S]*Writing.*Ctrl\+C stops\s+›$"),
            ("\x03", r"\(stopped\)\s+›$"),
            ("escape\r", r"before .*owned.* after\s+⚙.*\s+›$"),
            ("\x1b[A", r"› escape$"),
            ("\x03", r"›$"),
            ("\x04", r"To go on later: postgate chat --resume s_\w+$"),
        ]:
            terminal.type(keys)
            await terminal.shows(shown)
        assert await terminal.process.wait() == 0
        assert not re.search("\x1b]|\x1b\\[2J|\x07|\x9b", terminal.received.decode())
        assert "Ctrl+C stops\n" not in terminal.text
        id = terminal.text.split()[-1]

    async with chat("--list") as terminal:
        await terminal.shows(rf"{id} .* work")
    async with chat("--resume") as terminal:
        await terminal.shows(r"› work[\s\S]*Table for 1[\s\S]*›$")
        terminal.type("\x04")
        await terminal.shows(f"--resume {id}$")
    async with chat("--resume", "nothing") as terminal:
        await terminal.shows("^No session has that id or title.$")
        assert await terminal.process.wait() == 2


async def test_ctrl_c_right_behind_a_message_stops_it(chat):
    async with chat() as terminal:
        await terminal.shows(r"postgate · main[\s\S]*›$")
        terminal.type("hang\r\x03")
        await terminal.shows(r"(Stopped\.|\(stopped\)|were dropped\.)\s+›$")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_streamed_markdown_ends_up_as_it_would_look_whole(newline):
    text = "# Title\n\nOne <b>\n\n1. a\n\n2. b\n\n```sh\nx\n\ny\n```\n\n|a|\n|-|\n|b|\n\nEnd"
    console, shown = Console(width=40, color_system=None), []
    for pieces in ([text], text):
        view = View()
        for piece in pieces:
            view.apply("message.delta", {"text": piece.replace("\n", newline)})
            view.promote()
        assert view.finished
        view.apply("message.complete", {"text": text, "status": "complete"})
        shown.append([line for each in view.finished for line in lines_of(console, each) if line])
    assert shown[0] == shown[1]
    assert "One <b>" in shown[0]
