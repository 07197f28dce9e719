"""The input line, which stays open while the view is painted above it."""

import sys
from collections.abc import Callable
from pathlib import Path

import anyio
from prompt_toolkit import ANSI, PromptSession
from prompt_toolkit.application import in_terminal
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.filters import is_searching
from prompt_toolkit.history import FileHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from rich.console import Console

from postgate.adapters.rpc.terminal.rendering import lines_of
from postgate.adapters.rpc.terminal.view import View, one_line
from postgate.domain.commands import MENU
from postgate.store.signal import Signal

FRAME_S = 0.05
SPIN_S = 0.1
KEPT_FREE_LINES = 6  # of the terminal's height, for the status and the input
PROMPT = "\x1b[1;36m›\x1b[0m "


class Screen:
    def __init__(
        self,
        view: View,
        history: Path,
        on_line: Callable[[str], object],
        on_interrupt: Callable[[], object],
    ) -> None:
        self.changed = Signal()
        self._view, self._on_line, self._on_interrupt = view, on_line, on_interrupt
        self._console = Console(highlight=False)
        self._live = ANSI(PROMPT)
        history.touch(0o600)
        self._input: PromptSession[str] = PromptSession(
            lambda: self._live,
            history=FileHistory(history),
            key_bindings=self._keys(),
            completer=WordCompleter([f"/{name}" for name in MENU], sentence=True),
            complete_while_typing=False,
            reserve_space_for_menu=0,
            multiline=True,
            erase_when_done=True,
        )

    async def read(self) -> None:
        """Pass on what is typed. Returns on Ctrl+D."""
        try:
            await self._input.prompt_async()
        except EOFError:
            return

    def leave(self) -> None:
        if self._input.app.is_running and not self._input.app.is_done:
            self._input.app.exit(exception=EOFError)

    async def keep_painted(self) -> None:
        while True:
            await self.paint()
            await anyio.sleep(FRAME_S)
            await self.changed.wait(SPIN_S if self._view.running else None)

    async def paint(self) -> None:
        self._view.promote()
        if not self._view.finished:
            self._compose_live()
            self._input.app.invalidate()
            return
        async with in_terminal():
            blocks, self._view.finished = self._view.finished, []
            for block in blocks:
                sys.stdout.write("\n".join(lines_of(self._console, block)) + "\n\n")
            sys.stdout.flush()
            self._compose_live()

    def _compose_live(self) -> None:
        lines = []
        if growing := self._view.growing():
            room = max(1, self._console.height - KEPT_FREE_LINES)
            lines += [*lines_of(self._console, growing)[-room:], ""]
        if status := self._view.status():
            lines += lines_of(self._console, one_line(status))
        self._live = ANSI("\n".join([*lines, PROMPT]))

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        @keys.add("enter", filter=~is_searching)
        def send(event: KeyPressEvent) -> None:
            if text := event.current_buffer.text.strip():
                event.current_buffer.reset(append_to_history=self._view.request is None)
                self._on_line(text)

        @keys.add("escape", "enter")
        def new_line(event: KeyPressEvent) -> None:
            event.current_buffer.insert_text("\n")

        @keys.add("c-c", filter=~is_searching)
        @keys.add("<sigint>")
        def interrupt(event: KeyPressEvent) -> None:
            if event.current_buffer.text and not self._view.running:
                event.current_buffer.reset()
            else:
                self._on_interrupt()

        return keys
