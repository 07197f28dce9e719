import pytest
from pydantic import ValidationError

from postgate.adapters.platforms.matrix import Matrix
from postgate.domain import platform as contract
from postgate.domain.errors import Misconfigured, Unreachable
from postgate.domain.platform import Pace
from postgate.testing.conformance.proxy import Fault, Reply
from tests.adapters.platforms.matrix_stage import (
    forbid,
    open_stage,
    settings,
)


@pytest.fixture
async def stage():
    async with open_stage() as stage:
        yield stage


def test_it_has_the_abilities_that_the_core_looks_for():
    bot = Matrix(settings())
    for ability in ("CanEdit", "CanDelete", "CanFind", "CanType", "CanDiagnose", "CanSendFiles"):
        assert isinstance(bot, getattr(contract, ability))


@pytest.mark.parametrize(
    ("fields", "pace"),
    [
        ({}, Pace(5, 10)),
        ({"rate_limit": {"per_second": 2, "burst_count": 30}}, Pace(0.5, 30)),
        ({"rate_limit": None}, None),
        ({"pacing": False}, None),
    ],
)
def test_the_pace_is_synapses_unless_it_is_set_or_lifted(fields, pace):
    assert Matrix(settings(**fields)).abilities.account_pace == pace


@pytest.mark.parametrize(
    "fields", [{"token": "hunter2\n"}, {"api_base": "http://bot:hunter2@127.0.0.1"}]
)
def test_a_bad_setting_is_named_without_its_secret(fields):
    with pytest.raises(ValidationError, match=next(iter(fields))) as raised:
        settings(**fields)
    assert "hunter2" not in str(raised.value)


async def test_identify_names_the_account_or_what_is_wrong(stage):
    assert (await stage.bot.identify()).account == stage.me
    with pytest.raises(Misconfigured, match="`token`"):
        await stage.adapter(token="wrong")
    with pytest.raises(Misconfigured, match="`api_base`"):
        await stage.adapter(api_base=f"{stage.proxy.url}/elsewhere")
    stage.proxy.inject(Fault(False, Reply(200, b"<html>Welcome</html>")))
    with pytest.raises(Misconfigured, match="`api_base`"):
        await stage.bot.identify()
    stage.proxy.refuse()
    with pytest.raises(Unreachable):
        await stage.bot.identify()


async def test_the_doctor_names_what_keeps_the_bot_from_answering(stage):
    async def complaints(chat, bot=stage.bot):
        return " ".join(text for level, text in await bot.diagnose(chat) if level != "ok")

    assert "no room yet" in await complaints(None)
    room = await stage.room()
    assert await complaints(room) == ""
    assert "encrypted" in await complaints(await stage.room(encrypted=True))
    assert "no room with the id" in await complaints("!other:localhost")
    assert "matches nobody" in await complaints(None, await stage.adapter(allow=["ada"]))
    await forbid(stage, room, "m.room.message")
    assert "power level 50" in await complaints(room)
    cy = await stage.person("Cy")
    await cy.create_room(stage.me)
    assert cy.id in await complaints(None)
