"""A task's artifacts and status messages, as the text, steps and files of a reply."""

import zlib

from postgate.adapters.agents.a2a.wire import Artifact, Message, Part
from postgate.adapters.agents.files import decode_file
from postgate.domain.agent import AgentFailed, Reply

# By artifact: the length and checksum of the text that was shown before the last question.
Shown = dict[str, tuple[int, int]]
NOTHING = (0, 0)
MAX_FILE_CHARS = 64 * 1024 * 1024  # of base64, held until the text before them is complete


class Output:
    """Covers the stretch from one question to the next."""

    def __init__(self, reply: Reply, earlier: Shown, max_chars: int) -> None:
        self._reply = reply
        self._earlier = dict(earlier)
        self._max_chars = max_chars
        self._pieces: dict[str, list[str]] = {}
        self._chars = 0
        self._files: dict[str, list[Part]] = {}
        self._file_chars = 0
        self._open: str | None = None  # the artifact at the end of the reply
        self._behind = False  # an artifact further up has grown, and waits for a rewrite
        self._remark: Message | None = None

    def remark(self, message: Message) -> None:
        """Report progress, until there is an answer that a step would cut in two."""
        if message.text and message != self._remark and self._open is None:
            self._reply.step("working", message.text)
        self._remark = message if message.text else self._remark

    def recall(self, last: Message) -> None:
        """Note the agent's last words in a fetched task, in case they are all of its answer."""
        if last.role == "ROLE_AGENT" and last.text:
            self._remark = last

    def add(self, artifact: Artifact, *, append: bool) -> None:
        key, text = artifact.artifact_id, artifact.text
        if not append and (key in self._pieces or key in self._earlier):
            self.replace([artifact])
            return
        self._hold_files(artifact, append=append)
        if text:
            self._count(len(text))
            is_new = key not in self._pieces
            self._pieces.setdefault(key, []).append(text)
            if is_new or key == self._open:
                self._reply.write(f"\n\n{text}" if is_new and self._open is not None else text)
                self._open = key
            else:
                self._behind = True

    def replace(self, artifacts: list[Artifact]) -> None:
        changed = False
        for artifact in artifacts:
            key, text = artifact.artifact_id, artifact.text
            self._hold_files(artifact, append=False)
            earlier = self._earlier.get(key, NOTHING)
            if _extended(NOTHING, text[: earlier[0]]) == earlier:
                text = text[earlier[0] :]
            else:
                del self._earlier[key]
            if text != (old := "".join(self._pieces.get(key, ()))):
                self._count(len(text) - len(old))
                self._pieces[key] = [text]
                changed = True
        if changed:
            self._reply.rewrite(self._text())
            self._open = next(reversed(self._pieces))

    def finish(self, closing: str) -> None:
        """Results belong in artifacts, but many agents put theirs in a status message."""
        written = self._text()
        text = written.strip("\n")
        if text in closing:
            text = closing or (self._remark.text if self._remark else "")
        elif closing not in text:
            text = f"{text}\n\n{closing}"
        if self._behind or text != written:
            self._reply.rewrite(text)

    def pause(self) -> Shown:
        """Bring the reply up to date before a question, and say what it has shown so far."""
        if self._behind:
            self._reply.rewrite(self._text())
        shown = dict(self._earlier)
        for key, pieces in self._pieces.items():
            shown[key] = _extended(shown.get(key, NOTHING), "".join(pieces))
        return shown

    async def attach_files(self, last: Message | None) -> None:
        """After `finish` or `pause`, since a file ends the text that those may rewrite."""
        for parts in (*self._files.values(), last.parts if last else ()):
            for part in parts:
                if part.raw:
                    await self._reply.attach(decode_file(part.raw, part.media_type, part.filename))

    def _hold_files(self, artifact: Artifact, *, append: bool) -> None:
        key = artifact.artifact_id
        if not append:
            self._file_chars -= _size(self._files.pop(key, []))
        if files := [part for part in artifact.parts if part.raw]:
            self._files.setdefault(key, []).extend(files)
            self._file_chars += _size(files)
        if self._file_chars > MAX_FILE_CHARS:
            raise AgentFailed(f"the agent sent over {MAX_FILE_CHARS} bytes of encoded files")

    def _text(self) -> str:
        return "\n\n".join(filter(None, map("".join, self._pieces.values())))

    def _count(self, chars: int) -> None:
        self._chars += chars
        if self._chars > self._max_chars:
            raise AgentFailed(
                f"the agent sent over {self._max_chars} characters (max_output_chars)"
            )


def checksum(text: str, start: int = 0) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"), start)


def _size(files: list[Part]) -> int:
    return sum(len(part.raw or "") for part in files)


def _extended(shown: tuple[int, int], text: str) -> tuple[int, int]:
    return shown[0] + len(text), checksum(text, shown[1])
