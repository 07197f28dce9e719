"""Who may talk to which agent."""

from typing import Literal, NamedTuple

from postgate.domain.inbound import Message, Press, Sender
from postgate.domain.policy import EVERYONE, ChannelSettings

Role = Literal["user", "approver", "admin"]


class Person(NamedTuple):
    """A sender who has been let in."""

    id: str
    name: str
    role: Role
    is_bot: bool = False


def concerns_us(item: Message | Press, settings: ChannelSettings) -> bool:
    if settings.chats and item.chat not in settings.chats:
        return False
    return settings.allow_bots or not item.sender.is_bot


def is_for_us(message: Message, settings: ChannelSettings) -> bool:
    return message.addressed or settings.groups == "all"


def listed_role(sender: Sender, settings: ChannelSettings) -> Role | None:
    if sender.id in settings.admins:
        return "admin"
    if sender.id in settings.approvers:
        return "approver"
    return "user" if sender.id in settings.allow or EVERYONE in settings.allow else None


def may_choose_agent(person: Person, settings: ChannelSettings) -> bool:
    """Another agent may have more powers. Where nothing sets people apart, those named may."""
    flat = not (settings.admins or settings.approvers or settings.routes)
    return person.role == "admin" or (flat and person.id in settings.allow)


def may_stop_others(person: Person, message: Message, settings: ChannelSettings) -> bool:
    """Where nothing sets people apart, somebody must still be able to stop an agent gone wrong."""
    flat = not (settings.admins or settings.approvers)
    return not person.is_bot and (message.direct or flat or person.role != "user")


def route_of(message: Message, settings: ChannelSettings) -> int | None:
    for index, route in enumerate(settings.routes):
        if (
            route.chat in (None, message.chat)
            and route.thread in (None, message.thread)
            and route.sender in (None, message.sender.id)
        ):
            return index
    return None
