"""A whole gateway whose socket breaks or goes deaf."""

from postgate.adapters.platforms.shared import sockets
from postgate.testing.conformance.proxy import Fault
from tests.adapters.platforms import gateway_stage
from tests.adapters.platforms.gateway_stage import CHAT
from tests.stage import until

platforms = gateway_stage.platforms


async def test_an_outage_does_not_end_a_discord_session(stage, platforms):
    discord = await platforms.start("discord")
    stage.model.next("Still here.")
    await discord.go_down()
    await discord.say(CHAT, "meanwhile")
    await discord.come_back()
    await platforms.shows("discord", "Still here.")
    assert discord.sim.gateway.identifies == 1


async def test_a_deaf_channel_is_not_ready_until_it_hears_again(stage, platforms, monkeypatch):
    monkeypatch.setattr(sockets, "HANDSHAKE_TIMEOUT_S", 3)
    slack = await platforms.start("slack", stream=False)
    stage.model.next("Still here.")
    slack.sim.hanging_connects = 1
    slack.go_silent()
    await until(lambda: not slack.sim.hanging_connects)
    [problem] = platforms.gateway.problems()
    assert problem.startswith("channel slack:")

    await platforms.ready()
    await slack.say(CHAT, "anyone there?")
    await platforms.shows("slack", "Still here.")
    assert len(stage.turns()) == 1


async def test_a_throttled_catch_up_goes_on_without_a_new_socket(stage, platforms):
    slack = await platforms.start("slack")
    await until(lambda: stage.sql("SELECT 1 FROM postgate.cursors WHERE cursor IS NOT NULL"))
    await slack.go_down()
    missed = slack.sim.write("D0ADA", "meanwhile")
    throttle = Fault(forward=False, reply=slack.throttling(1))
    rule = slack.proxy.inject(throttle, when=lambda r: r.path.endswith(".history"), times=3)
    connections = slack.sim.connections
    await slack.come_back()

    caught_up = "SELECT 1 FROM postgate.cursors WHERE cursor::numeric >= %s::numeric"
    await until(lambda: stage.sql(caught_up, missed["ts"]))
    await stage.delivered()
    assert (len(rule.hits), slack.sim.connections) == (3, connections + 1)
