"""discord.py, which we did not write, must find the simulator to be Discord."""

import asyncio
import io

import anyio
import discord
import pytest
from yarl import URL

from tests.simulators.discord import ADA, BOT, TOKEN, DiscordSimulator


@pytest.fixture
async def world(monkeypatch):
    async with DiscordSimulator() as world:
        monkeypatch.setattr(discord.http.Route, "BASE", world.api_base)
        gateway = URL(f"{world.gateway.url}/")
        monkeypatch.setattr(discord.gateway.DiscordWebSocket, "DEFAULT_GATEWAY", gateway)
        world.gateway.resume_url += "/"
        world.general = world.channel()
        yield world


def new_client():
    intents = discord.Intents(guilds=True, messages=True, message_content=True)
    return discord.Client(intents=intents, guild_ready_timeout=0.05)


@pytest.fixture
async def client(world):
    async with new_client() as client:
        await client.login(TOKEN)
        running = asyncio.create_task(client.connect())
        with anyio.fail_after(30):
            await client.wait_until_ready()
        yield client
    await running


@pytest.fixture
def general(world, client):
    return client.get_channel(int(world.general))


async def test_it_reads_a_reply_with_a_mention_and_a_voice_note_in_a_thread(world, client):
    thread = world.thread(world.general)
    first = world.say(thread, "first")
    note = ("voice-message.ogg", "audio/ogg", b"OggS")
    world.say(thread, f"<@{BOT['id']}> hi", reply_to=first, files=[note], flags=1 << 13)
    message = await client.wait_for("message", check=lambda m: m.reference, timeout=30)
    assert (message.author.display_name, message.mentions) == ("Ada", [client.user])
    assert message.channel.parent_id == int(world.general)
    assert message.reference.resolved.content == "first"
    assert message.flags.voice
    assert await message.attachments[0].read() == b"OggS"


async def test_it_sends_edits_uploads_and_deletes(world, general):
    message = await general.send("one", nonce="n")
    assert (await general.send("one", nonce="n")).id == message.id
    await message.edit(content="@everyone")
    assert world.texts(world.general) == world.world.channels[world.general].pings == ["@everyone"]
    await message.delete()
    with pytest.raises(discord.NotFound):
        await message.edit(content="gone")
    with pytest.raises(discord.HTTPException, match="50035"):
        await general.send("x" * 2001)
    sent = await general.send(file=discord.File(io.BytesIO(b"bytes"), "a b.txt"))
    assert await sent.attachments[0].read() == b"bytes"


async def test_it_pages_through_history_in_both_directions(world, general):
    ids = [int(world.say(world.general, str(n))) for n in range(230)]
    after = discord.Object(ids[4])
    assert [m.id async for m in general.history(limit=None, after=after)] == ids[5:]
    assert [m.id async for m in general.history(limit=None)] == ids[::-1]


async def test_it_answers_a_press(world, client, general):
    view = discord.ui.View().add_item(discord.ui.Button(label="Yes", custom_id="y"))
    message = await general.send("Sure?", view=view)
    pressed = world.press(world.general, str(message.id), "Yes")
    interaction = await client.wait_for("interaction", timeout=30)
    assert (interaction.user.id, interaction.data["custom_id"]) == (int(ADA["id"]), "y")
    await interaction.response.defer()
    await interaction.followup.send("Done", ephemeral=True)
    assert pressed.notes == ["Done"]


async def test_it_resumes_and_gets_what_it_missed(world, client):
    world.gateway.send(7)
    world.gateway.go_deaf()
    world.say(world.direct_chat(), "missed")
    message = await client.wait_for("message", timeout=30)
    assert (message.content, world.gateway.identifies, world.gateway.resumes) == ("missed", 1, 1)


async def test_it_keeps_within_a_bucket_by_its_headers(world, general, monkeypatch):
    monkeypatch.setattr("tests.simulators.discord.server.BUCKET_S", 0.2)
    world.enforce_rates = True
    for n in range(7):
        await general.send(str(n))
    assert [call.status for call in world.calls if call.method == "POST"] == [200] * 7


async def test_it_computes_the_same_permissions(world, client):
    world.deny(world.general, "attach")
    world.gateway.dispatch("CHANNEL_UPDATE", world.world.channels[world.general].payload())
    _, channel = await client.wait_for("guild_channel_update", timeout=30)
    granted = channel.permissions_for(channel.guild.me)
    assert granted == discord.Permissions(
        view_channel=True,
        send_messages=True,
        read_message_history=True,
        send_messages_in_threads=True,
    )


async def test_it_recognises_a_wrong_token_and_a_missing_intent(world):
    world.world.content_intent = False
    async with new_client() as client:
        with pytest.raises(discord.LoginFailure):
            await client.login("wrong")
    async with new_client() as client:
        with pytest.raises(discord.PrivilegedIntentsRequired):
            await client.start(TOKEN)
