import os
import subprocess
import sys
from pathlib import Path

import pytest

from postgate.domain.errors import Misconfigured
from postgate.settings import parse_settings

TELEGRAM = {"platform": "telegram", "token": "123:plum-otter"}
DEMO = {"kind": "demo"}


def complaint(**data):
    with pytest.raises(Misconfigured) as caught:
        parse_settings(data)
    return str(caught.value)


def test_every_problem_comes_in_one_message(refusal):
    message = refusal(
        "htp: {}\n"
        "agents:\n"
        "  main: {kind: opnai}\n"
        "channels:\n"
        "  tg:\n"
        "    platform: telegram\n"
        "    tokn: 123:plum-otter\n"
        "    deadline_s: plum-otter\n"
        "  old: {platform: icq}\n"
    )
    assert message.startswith("6 settings are wrong")
    assert "htp (postgate.yaml, line 1): unknown key; did you mean http?" in message
    assert "agents.main.kind (postgate.yaml, line 3): unknown kind; choose one of" in message
    assert "channels.tg.tokn (postgate.yaml, line 7): unknown key; did you mean token?" in message
    assert "channels.tg.token (postgate.yaml, line 5): missing" in message
    assert "channels.tg.deadline_s (postgate.yaml, line 8): should be a valid number" in message
    assert "channels.old.platform (postgate.yaml, line 9): unknown platform" in message
    assert all(valid in message for valid in ("openai", "matrix"))
    assert "plum-otter" not in message


def test_a_channel_gets_the_only_agent_of_its_tenant():
    settings = parse_settings(
        {
            "tenants": {"acme": None},
            "agents": {"ours": DEMO, "theirs": DEMO | {"tenant": "acme"}},
            "channels": {"a": TELEGRAM, "b": TELEGRAM | {"tenant": "acme"}},
        }
    )
    assert [channel.agent for channel in settings.channels.values()] == ["ours", "theirs"]


@pytest.mark.parametrize(
    ("channel", "expected"),
    [
        ({}, "tg.agent: the channel has no agent; choose one of a, b"),
        ({"tenant": "idle"}, "tg.agent: the channel has no agent; add one under agents"),
        ({"agent": "z"}, "tg.agent: z is not an agent; choose one of a, b"),
        ({"agent": "c"}, "tg.agent: c belongs to tenant acme, not default"),
        ({"agent": "a", "routes": [{"agent": "z"}]}, "tg.routes[0].agent: z is not an agent"),
        ({"agent": "a", "routes": [{"agent": "c"}]}, "tg.routes[0].agent: c belongs to tenant"),
        ({"tenant": "acne"}, "tg.tenant: acne is not declared under tenants"),
    ],
)
def test_a_channel_must_have_agents_of_its_own_tenant(channel, expected):
    message = complaint(
        tenants={"acme": {}, "idle": {}},
        agents={"a": DEMO, "b": DEMO, "c": DEMO | {"tenant": "acme"}},
        channels={"tg": TELEGRAM | channel},
    )
    assert message.startswith("A setting is wrong")
    assert expected in message


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"channels": {"a:b": TELEGRAM}, "agents": {"a": DEMO}}, "letters, digits, - and _"),
        ({"channels": TELEGRAM}, "expected a name with its settings under it"),
        ({"channels": [TELEGRAM]}, "channels: must be a section of names"),
        ({"agents": {"a": {}}}, "agents.a.kind: missing; choose one of"),
        ({"agents": {"a": DEMO | {"tenant": "x"}}}, "agents.a.tenant: x is not declared"),
        ({"http": {"host": "localhost:80"}}, "http.host: must be a host name"),
        ({"http": {"port": 70000}}, "http.port: should be less than or equal to 65535"),
        ({"http": {"token": ""}}, "http.token: must be ASCII text"),
        ({"tenants": {"a": {"tokens": "t"}, "b": {"tokens": "t"}}}, "already used by tenant a"),
        ({"http": {"token": "t"}, "tenants": {"a": {"tokens": "t"}}}, "used by http.token"),
    ],
)
def test_a_wrong_setting_is_named(data, expected):
    assert expected in complaint(**data)


@pytest.mark.parametrize("scheme", ["postgres", "postgresql", "postgresql+psycopg"])
@pytest.mark.parametrize("rest", ["ada:p%40ss@db:5433/gate?sslmode=require", "/gate?host=/a%20b"])
def test_a_database_url_gets_one_scheme(scheme, rest):
    url = parse_settings({"database_url": f"{scheme}://{rest}"}).database_url
    assert url.get_secret_value() == f"postgresql://{rest}"


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("mysql://ada:otter@db/gate", "must look like postgresql://"),
        ("host=db password=otter", "must look like postgresql://"),
        ("postgresql://ada:plum@otter@db/gate", "%40"),
        ("postgresql://ada:12/otter@db/gate", "%2F"),
        ("postgresql://ada:otter%zz@db/gate", "%25"),
        ("postgresql://ada:otter@db:port/gate", "port"),
        ("postgresql://ada:otter/gate", "port"),
        ("postgresql://ada:otter@db/gate?ssl_mode=on", "options"),
    ],
)
def test_a_malformed_database_url_is_named_without_its_password(url, cause):
    message = complaint(database_url=url)
    assert "database_url: " in message
    assert cause in message
    assert "otter" not in message


def test_every_secret_is_listed_for_masking_and_none_is_shown():
    url = "postgresql://ada:p%40ss@db/gate"
    model = {"kind": "openai", "base_url": "http://127.0.0.1:1/v1", "model": "m"}
    settings = parse_settings(
        {
            "database_url": url,
            "http": {"token": "operator"},
            "tenants": {"acme": {"tokens": ["first", "second"]}},
            "channels": {"tg": TELEGRAM},
            "agents": {"a": model | {"api_key": "the-key", "headers": {"x-team": "blue"}}},
        }
    )
    secrets = {url, "p%40ss", "p@ss", "operator", "first", "second", "the-key", "blue"}
    assert set(settings.secrets()) == secrets | {TELEGRAM["token"]}
    assert not [s for s in settings.secrets() if s in repr(settings) + settings.model_dump_json()]


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's data folder")
def test_home_defaults_to_the_data_folder_of_the_user_or_the_system(monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", "/data/ada")
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert parse_settings({}).home == Path("/data/ada/postgate")
    monkeypatch.setattr(os, "geteuid", lambda: 0)
    assert parse_settings({}).home == Path("/var/lib/postgate")


@pytest.mark.parametrize(("adapters", "imported"), [(True, "['demo']"), (False, "[]")])
def test_only_the_adapters_in_use_are_imported(adapters, imported):
    Path("postgate.yaml").write_text("agents: {a: {kind: demo}}")
    program = (
        f"import sys, postgate.settings as s; s.load_settings(adapters={adapters})\n"
        "names = {name.rpartition('.')[2] for name in sys.modules if '.adapters.' in name}\n"
        "print(sorted(names & {'demo', 'openai', 'telegram', 'matrix'}))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == imported
