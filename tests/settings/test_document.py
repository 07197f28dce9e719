"""Settings files as people type them are read right, or refused with the cause."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from postgate.domain.errors import Misconfigured

BOT = """\
agents:
  main:
    kind: demo
channels:
  tg:
    platform: telegram
    token: 123:plum-otter
"""


def with_line(line):
    """The bot's file, with `line` as line 8, in the channel."""
    return f"{BOT}    {line}\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + BOT,
        BOT.replace("\n", "\r\n"),
        f"---\n{BOT}---\n",
        BOT + "http:\ntenants:\nhome:\n",
        BOT + "    allow:\n    sender_limits:\n",
        BOT.replace("telegram", "telegram  # the bot"),
        BOT.replace("telegram", "Telegram"),
    ],
    ids=["BOM", "CRLF", "markers", "empty sections", "empty keys", "comment", "capitals"],
)
def test_harmless_differences_change_nothing(load, text):
    assert load(text) == load(BOT)


@pytest.mark.parametrize("text", ["", "\n", "# nothing yet\n", "channels:\nagents:\n"])
def test_an_empty_file_gives_the_defaults(load, text):
    assert load() == load(text)


@pytest.mark.parametrize(
    ("written", "ids"),
    [
        ("12345", ("12345",)),
        ("1, 2", ("1", "2")),
        ('"*"', ("*",)),
        ("[123:45]", ("123:45",)),
        ("[0123, +4915112345, 0x1f]", ("0123", "+4915112345", "0x1f")),
        ("[1.10, 1e5, 1_000, 2024-01-02, no]", ("1.10", "1e5", "1_000", "2024-01-02", "no")),
        ("-1001234567890", ("-1001234567890",)),
        ('["@ada:example.org"]', ("@ada:example.org",)),
    ],
)
def test_ids_keep_their_spelling(load, written, ids):
    assert load(with_line(f"allow: {written}")).channels["tg"].allow == ids


def test_off_is_a_word_or_a_boolean_as_the_key_needs(load):
    channel = load(with_line("progress: off\n    stream: off\n    groups: All")).channels["tg"]
    assert (channel.progress, channel.stream, channel.groups) == ("off", False, "all")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("allow: *", 'quotes around the star: "*"'),
        ("allow: [*]", 'quotes around the star: "*"'),
        ("allow: @ada:example.org", "quotes around a value that begins with @"),
        ("allow: [@ada:example.org]", "quotes around a value that begins with @"),
        ("chats: !room:example.org", "quotes around a value that begins with !"),
        ("chats: [!room:example.org]", "quotes around a value that begins with !"),
        ("chats: #room:example.org", "quotes around a value that begins with #"),
        ("api_base: *plum-otter", "quotes around a value that begins with *"),
        ("api_base: &plum-otter", "quotes around a value that begins with &"),
        ("api_base: {{ plum-otter }}", "quotes around a value that begins with {"),
        ("allow: [“123”]", "curly quotes"),
        ("api_base: “plum-otter”", "curly quotes"),
        ("api_base: ${BASE}", "nothing expanded"),
        ("allow: [${ME}]", "not expanded"),
        ("allow: [1 2]", "not one id"),
        ("allow: 1;2", "not one id"),
        ("allow: [1, 2", "closing bracket"),
        ('api_base: "plum-otter', "quote is not closed"),
        ("api_base:plum-otter", "space after the colon"),
        ("api_base = plum-otter", "`key: value`"),
        ("stream:\u00a0false", "no-break space"),
        ("\u00a0\u00a0stream: false", "no-break space"),
        ("stream:\tfalse", "tabs"),
        ("token: 456:plum-otter", "token is already set on line 7"),
        ("  stream: false", "indentation"),
        ("sender_limits: {messages:plum-otter}", "unknown key"),
        ("progress: [keep]", "single value"),
        ("sender_limits: 5", "must be a section"),
        ("stream: \x00", "control character"),
    ],
)
def test_a_slip_is_named_with_its_line_and_no_secret(refusal, line, cause):
    message = refusal(with_line(line))
    assert cause in message
    assert "postgate.yaml, line 8" in message
    assert "plum-otter" not in message


def test_indenting_with_tabs_is_named(refusal):
    assert "line 2: YAML allows no tabs" in refusal(BOT.replace("  ", "\t"))


def test_null_switches_a_section_off_and_a_blank_keeps_its_default(load):
    text = BOT.replace("telegram", "matrix\n    api_base: http://127.0.0.1:1")
    assert load(text + "    rate_limit: null").channels["tg"].rate_limit is None
    assert load(text + "    rate_limit:").channels["tg"].rate_limit is not None
    assert load(text, CHANNELS__TG__RATE_LIMIT="null").channels["tg"].rate_limit is None


def test_numbers_for_the_model_stay_numbers(load):
    agent = load(
        "agents: {a: {kind: openai, base_url: 'http://127.0.0.1:1', model: 3.10,"
        " extra_body: {temperature: 0.2, think: false, stop: ['1']}}}",
        AGENTS__A__EXTRA_BODY__SEED="7",
    ).agents["a"]
    assert agent.model == "3.10"
    assert agent.extra_body == {"temperature": 0.2, "think": False, "stop": ["1"], "seed": 7}


def test_prose_may_hold_dollars_and_curly_quotes(load):
    text = "“Say” that ${HOME} is a “variable”"
    assert (
        load(f"agents: {{a: {{kind: demo, instructions: '{text}'}}}}").agents["a"].instructions
        == text
    )


def test_channels_can_share_settings_through_an_alias(load):
    text = BOT.replace("tg:", "tg: &bot") + "    allow: 1\n  other:\n    <<: *bot\n    allow: 2\n"
    channels = load(text).channels
    assert channels["other"] == channels["tg"].model_copy(update={"allow": ("2",)})


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "a0: &a0 [x]\n"
            + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)),
            "too many values",
        ),
        ("http: &loop {<<: *loop}", "too many values"),
        ("http: " + "[" * 100_000, "nested too deeply"),
        ("#" * 2_000_000, "too large"),
        (BOT.encode("utf-16"), "not UTF-8"),
        (BOT + "---\n" + BOT, "second document"),
        ("just words", "key: value"),
        ('home: "\\UFFFFFFFF"', "escape that is no character"),
        (f"```yaml\n{BOT}```", "line 1: remove the ```"),
        (f"lease_s:5\n{BOT}", "line 1: put a space after the colon"),
    ],
    ids=[
        "alias bomb",
        "alias loop",
        "deep",
        "huge",
        "UTF-16",
        "two documents",
        "prose",
        "escape",
        "fence",
        "colon",
    ],
)
def test_what_is_no_settings_file_is_refused(refusal, text, cause):
    assert cause in refusal(text)


def test_postgate_yml_is_read_unless_there_are_both(load, refusal):
    Path("postgate.yml").write_text("lease_s: 9")
    assert load().lease_s == 9
    assert "Both postgate.yaml and postgate.yml" in refusal("lease_s: 8")


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    place=st.integers(0, len(BOT)),
    cut=st.integers(0, 12),
    typed=st.text(" \t\n:-[]{},#&*!|>'\"%@~?<=\\a1", max_size=5),
)
def test_no_edit_causes_a_traceback(load, place, cut, typed):
    try:
        outcome = load(BOT[:place] + typed + BOT[place + cut :]).model_dump_json()
    except Misconfigured as error:
        outcome = str(error)
    assert "123:plum-otter" not in outcome
