from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from postgate.adapters.agents.sse import Event, Parser
from postgate.domain.agent import AgentFailed, AgentInterrupted

STREAM = (
    "\ufeffdata: é\u2028😀\n\n: comment\n\nid: 1\nevent: step\ndata:a\ndata:  b\n\n"
    "event: empty\n\ndata: c\n\nerror: boom\n\ndata: [DONE]"
)
EVENTS = [("", "é\u2028😀"), ("step", "a\n b"), ("", "c"), ("error", "boom"), ("", "[DONE]")]


def parse(body, cuts):
    parser = Parser()
    chunks = [body[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    return [event for chunk in chunks for event in parser.feed(chunk)] + parser.finish()


@settings(derandomize=True, deadline=None)
@given(st.sampled_from(["\n", "\r\n", "\r"]), st.sets(st.integers(0, 140), max_size=100))
def test_events_are_the_same_for_any_line_ending_and_any_chunks(ending, cuts):
    assert parse(STREAM.replace("\n", ending).encode(), cuts) == [Event(*each) for each in EVENTS]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(["data: ", "\n\ndata: ", "\n", "\r", "a", " ", "event: b"])))
def test_a_whole_chunk_reads_as_its_bytes_do_one_by_one(pieces):
    body = f"data: {''.join(pieces)}\n\n".encode()
    assert parse(body, ()) == parse(body, range(len(body)))


def test_json_without_framing_is_one_event():
    [event] = parse(b'\n: wait\n\n{\n"error":\n\n"boom"\n}', {12})
    assert event.json() == {"error": "boom"}


@pytest.mark.parametrize("chunk", [b"x" * 30, b"data: 0123456789012345678901234567\n"])
def test_an_event_that_never_ends_is_refused(chunk):
    parser = Parser(max_event_bytes=50)
    parser.feed(chunk)
    with pytest.raises(AgentFailed, match="over 50 bytes"):
        parser.feed(chunk)


@pytest.mark.parametrize("data", ["{", "[]", "[" * 100_000], ids=["cut", "list", "deep"])
def test_data_that_is_no_json_object_breaks_the_run(data):
    with pytest.raises(AgentInterrupted):
        Event("", data).json()
