"""From a post's Markdown to the content of each of its messages."""

from collections.abc import Iterable
from hashlib import blake2b

from msgspec.json import encode
from msgspec.structs import replace

from postgate.domain.content import Content, Span, TextLimit
from postgate.domain.markdown import parse
from postgate.domain.means import Means
from postgate.domain.post import Part, Post
from postgate.domain.splitting import split

CURSOR = " ▍"
REPEAT_MARK = "(possible repeat)\n"
CUT_MARK = "\n[cut short]"
# A preview stops growing here. Each one is rendered afresh, which would be quadratic without end.
PREVIEW_CHARS = 32_000
# Rendering more than this would hold up other chats, so the worker does it in a thread.
HEAVY_CHARS = 64_000


def first_heavy(posts: Iterable[Post]) -> Post | None:
    """One that has yet to be rendered."""
    long = (post for post in posts if len(post.text) > HEAVY_CHARS and post.final)
    return next((p for p in long if p.unsettled and len(p.revisions) not in p.rendered), None)


def render(post: Post, revision: int, means: Means) -> list[Content]:
    if (parts := post.rendered.get(revision)) is None:
        parts = _render(post, revision, means)
        post.rendered.clear()
        post.rendered[revision] = parts
    return parts


def _render(post: Post, revision: int, means: Means) -> list[Content]:
    wanted = post.revisions[revision - 1]
    if wanted.file:
        return [Content("", file=wanted.file)]
    source = post.text_at(revision)[: None if wanted.final else PREVIEW_CHARS]
    content = parse(source)
    if not content.text.strip():
        content = Content(source.strip())  # markup around nothing is still what the agent said
    streaming = bool(content.text) and post.kind == "answer" and not wanted.final
    text = content.text + CURSOR if streaming else content.text
    limit = means.abilities.text
    most = None if post.kind == "prompt" else means.max_messages
    # Room for the marks is always left: making room later would move parts that are shown.
    marks = Content(REPEAT_MARK + (CUT_MARK if most else ""))
    room = limit._replace(size=limit.size - limit.measure(marks) + limit.measure(Content("")))
    parts = split(replace(content, text=text, buttons=wanted.buttons), room)
    if most and len(parts) > most:
        last = parts[most - 1]
        parts[most - 1 :] = [replace(last, text=last.text + CUT_MARK, buttons=wanted.buttons)]
    if streaming:
        parts[-1] = replace(parts[-1], streaming=True)
    return parts


def digest_of(content: Content) -> str:
    """Of JSON, since `repr` is slow and escapes by its Python's version of Unicode."""
    shown = encode((content.text, content.spans, content.buttons, content.file))
    return blake2b(shown, digest_size=8).hexdigest()


def dressed(content: Content, part: Part, limit: TextLimit) -> Content:
    """The content as this part is sent, given what has happened to it."""
    if content.file:
        name = f"{REPEAT_MARK.strip()} {content.file.name}" if part.marked else content.file.name
        return replace(content, file=replace(content.file, name=name))
    if part.marked:
        shift = len(REPEAT_MARK)
        spans = tuple(Span(s.style, s.start + shift, s.end + shift, s.value) for s in content.spans)
        content = replace(content, text=REPEAT_MARK + content.text, spans=spans)
    if part.plain:
        links = [
            s.value for s in content.spans if s.style == "link" and s.value not in content.text
        ]
        with_links = replace(content, text="\n".join((content.text, *links)), spans=())
        fits = limit.measure(with_links) <= limit.size
        content = with_links if fits else replace(content, spans=())
    return content
