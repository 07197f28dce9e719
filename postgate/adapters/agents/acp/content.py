"""Content blocks: a request as those of a prompt, and the files in those of an answer."""

from base64 import b64encode
from urllib.parse import quote, unquote

from postgate.adapters.agents.files import decode_file
from postgate.domain.agent import Attachment, Json, Request


def prompt_blocks(
    request: Request, accepts: Json, *, with_instructions: bool, with_history: bool
) -> list[Json]:
    """`accepts` is the agent's prompt capabilities."""
    paragraphs = []
    if with_instructions:
        paragraphs.append(f"[Instructions from now on]\n{request.instructions or 'None.'}")
    if with_history and request.history:
        earlier = "\n\n".join(f"{said.role}: {said.prompt}" for said in request.history)
        paragraphs.append(f"[The conversation so far]\n{earlier}")
    paragraphs.append(f"[New message]\n{request.prompt}" if paragraphs else request.prompt)
    files = (file for message in request.messages for file in message.attachments)
    return [_text("\n\n".join(paragraphs)), *(_file(file, accepts) for file in files)]


def file_in(block: Json) -> Attachment | None:
    """Only bytes that came along. A link or a path is never followed."""
    match block:
        case {"type": "image" | "audio", "data": str(data)}:
            return decode_file(data, block.get("mimeType"))
        case {"resource": {"blob": str(data), "uri": str(uri)} as resource}:
            return decode_file(data, resource.get("mimeType"), unquote(uri.rpartition("/")[2]))
    return None


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _file(file: Attachment, accepts: Json) -> Json:
    kind = file.media_type.partition("/")[0]
    if kind in ("image", "audio") and accepts.get(kind):
        return {"type": kind, "mimeType": file.media_type, "data": b64encode(file.data).decode()}
    if not accepts.get("embeddedContext"):
        return _text(f"[The attachment {file.name} ({file.media_type}) could not be passed on]")
    resource = {"uri": f"attachment:{quote(file.name, safe='')}", "mimeType": file.media_type}
    if kind == "text":
        resource["text"] = file.data.decode(errors="replace")
    else:
        resource["blob"] = b64encode(file.data).decode()
    return {"type": "resource", "resource": resource}
