"""What people do in the simulated Discord, and what they see."""

import secrets

from tests.simulators.discord.gateway import GUILDS
from tests.simulators.discord.server import Interaction, Server
from tests.simulators.discord.world import (
    ADA,
    APPLICATION,
    BOT,
    DM,
    GUILD,
    PERMISSIONS,
    TEXT,
    THREAD,
    Channel,
    member,
)


class DiscordSimulator(Server):
    """Use as `async with DiscordSimulator() as discord`. Channels are named by their ids."""

    def direct_chat(self, person=ADA):
        return self._add(Channel(self.world.new_id(), DM, person=person)).id

    def channel(self):
        channel = self._add(Channel(self.world.new_id(), TEXT))
        self.gateway.dispatch("CHANNEL_CREATE", channel.payload(), GUILDS)
        return channel.id

    def thread(self, parent):
        thread = self._add(Channel(self.world.new_id(), THREAD, self.world.channels[parent]))
        self.gateway.dispatch("THREAD_CREATE", thread.payload(), GUILDS)
        return thread.id

    def _add(self, channel):
        self.world.channels[channel.id] = channel
        return channel

    def deny(self, channel, *permissions):
        self.world.channels[channel].denied = sum(PERMISSIONS[name] for name in permissions)

    def say(self, channel_id, text, *, by=ADA, reply_to=None, files=(), **fields):
        """`files` are (name, media type, bytes). Returns the message's id."""
        channel = self.world.channels[channel_id]
        if reply_to:
            fields |= self.world.reply_fields(channel, reply_to)
        attachments = [
            self.world.attach(self.files_url, channel, name, *rest, _title(name))
            for name, *rest in files
        ]
        message = self.world.add_message(channel, by, text, attachments=attachments, **fields)
        self.gateway.dispatch_message("MESSAGE_CREATE", message)
        return message["id"]

    def press(self, channel_id, message_id, label, *, by=ADA):
        message = self.world.channels[channel_id].messages[message_id]
        buttons = (button for row in message["components"] for button in row["components"])
        custom_id = next(button["custom_id"] for button in buttons if button["label"] == label)
        data = {"custom_id": custom_id, "component_type": 2}
        return self._interact(channel_id, by, 3, data, message=message)

    def command(self, channel_id, name, *arguments, by=ADA):
        command = next(each for each in self.commands if each["name"] == name)
        options = [
            {"name": option["name"], "type": option["type"], "value": value}
            for option, value in zip(command.get("options", []), arguments, strict=False)
        ]
        data = {"id": command["id"], "name": name, "type": 1}
        return self._interact(channel_id, by, 2, data | ({"options": options} if options else {}))

    def _interact(self, channel_id, person, kind, data, **more):
        channel = self.world.channels[channel_id]
        interaction = Interaction(self.world.new_id(), secrets.token_urlsafe(32), kind == 3)
        self.interactions[interaction.token] = interaction
        in_guild = {"guild_id": GUILD, "member": {**member(person), "permissions": "0"}}
        event = {
            "id": interaction.id,
            "application_id": APPLICATION,
            "type": kind,
            "token": interaction.token,
            "version": 1,
            "data": data,
            "channel": channel.payload(),
            "channel_id": channel.id,
            "attachment_size_limit": 10 * 1024 * 1024,
            "authorizing_integration_owners": {},
            **({"user": person} if channel.type == DM else in_guild),
            **more,
        }
        self.gateway.dispatch("INTERACTION_CREATE", event)
        return interaction

    def posted(self, channel_id):
        """The bot's messages that are still there, oldest first."""
        messages = self.world.channels[channel_id].messages.values()
        return [message for message in messages if message["author"] == BOT]

    def texts(self, channel_id):
        return [message["content"] for message in self.posted(channel_id)]


def _title(name):
    return None if name.isascii() else name.rpartition(".")[0]
