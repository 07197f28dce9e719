"""What an operator can do. Each is recorded with the name of the token's holder."""

from datetime import datetime
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from postgate.adapters.web.api.operation import Caller, Operations
from postgate.adapters.web.api.selection import Name, Selection
from postgate.domain.access import Role
from postgate.domain.posting import Verb
from postgate.gateway import erasure, verbs
from postgate.projections import finding, listing, views
from postgate.store import pairings

operations = Operations()


class Targets(Struct, forbid_unknown_fields=True):
    """Either ids, of which a turn's stands for its last post, or a filter."""

    ids: Annotated[tuple[Name, ...], Meta(max_length=listing.MAX_PAGE)] = ()
    filter: Selection | None = None


class Switched(Struct):
    channel: str
    changed: bool


class Pairing(Struct):
    """A sender who waits with a code, or who was let in and has a role."""

    channel: str
    sender: str
    name: str
    code: str
    expires_at: datetime
    role: Role | None
    approved_by: str | None


class Approval(Struct, forbid_unknown_fields=True):
    role: Role = "user"


class _Erasure(Struct, tag_field="of", forbid_unknown_fields=True):
    pass


class SenderErasure(_Erasure, tag="sender"):
    channel: Name
    sender: Name


class ConversationErasure(_Erasure, tag="conversation"):
    """Without a thread, the whole chat."""

    channel: Name
    chat: Name
    thread: str | None = None


class TenantErasure(_Erasure, tag="tenant"):
    tenant: Name


@operations.at("POST", "/v1/verbs/{verb}")
async def operate(caller: Caller, verb: Verb, body: Targets) -> verbs.Applied:
    """Retry, cancel, pause, resume or settle posts. One unknown id stops all."""
    log, tenant = caller.site.gateway.log, caller.tenant
    if bool(body.ids) == (body.filter is not None):
        raise views.BadQuery("Give either ids or a filter.")
    if body.filter is not None:
        return await verbs.operate_matching(log, tenant, verb, body.filter.filter(), caller.name)
    ids = [await finding.resolve(log.database, tenant, id) for id in body.ids]
    return await verbs.operate(log, tenant, verb, ids, caller.name)


@operations.at("POST", "/v1/channels/{channel}/{verb}")
async def operate_channel(
    caller: Caller, channel: str, verb: Literal["pause", "resume"]
) -> Switched:
    """Pause or resume a whole channel. A paused one still takes messages and runs turns."""
    log, owners = caller.site.gateway.log, await views.channel_owners(caller.database)
    changed = await verbs.operate_channel(
        log, caller.tenant, verb, channel, caller.name, owners | caller.configured
    )
    return Switched(channel, changed)


@operations.at("GET", "/v1/pairings")
async def list_pairings(caller: Caller) -> list[Pairing]:
    """List the codes that wait for approval, and the senders who were let in."""
    return [_pairing(row) for row in await pairings.listing(caller.database, caller.tenant)]


@operations.at("POST", "/v1/pairings/{code}/approve")
async def approve_pairing(caller: Caller, code: str, body: Approval) -> Pairing:
    """Let in the sender who was given this code, and tell them."""
    log = caller.site.gateway.log
    return _pairing(await verbs.approve_pairing(log, caller.tenant, code, body.role, caller.name))


@operations.at("POST", "/v1/erasures")
async def erase(
    caller: Caller, body: SenderErasure | ConversationErasure | TenantErasure
) -> erasure.Erased:
    """Delete for good what a sender, a conversation or a tenant has said and been told."""
    target: erasure.Target
    match body:
        case SenderErasure():
            target = erasure.Sender(body.channel, body.sender)
        case ConversationErasure():
            target = erasure.Conversation(body.channel, body.chat, body.thread)
        case TenantErasure():
            target = erasure.Tenant(body.tenant)
    return await erasure.erase(caller.site.gateway.log, caller.tenant, target, caller.name)


def _pairing(row: Any) -> Pairing:
    return Pairing(*(getattr(row, name) for name in Pairing.__struct_fields__))
