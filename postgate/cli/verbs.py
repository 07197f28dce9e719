"""`retry`, `cancel`, `pause`, `resume` and `settle`. They take the same targets."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from postgate.cli import selecting as by
from postgate.cli.options import NO, Config, Json, asynchronous, operator, settings_from

if TYPE_CHECKING:
    from postgate.domain.posting import Verb
    from postgate.gateway.verbs import Applied
    from postgate.projections.filters import Filter
    from postgate.store.log import Log

LISTED = 20
VERBS: "dict[Verb, tuple[str, str]]" = {
    "retry": ("Retried", "Try to deliver again. The agent is not asked again."),
    "cancel": ("Cancelled", "Give up delivering. What the chat shows stays."),
    "pause": ("Paused", "Hold posts, or a whole channel, until `resume`."),
    "resume": ("Resumed", "Let paused posts, or a paused channel, go on."),
    "settle": ("Settled", "Say that a send in doubt was shown. If it was not, use `retry`."),
}

commands = typer.Typer()

Targets = Annotated[
    list[str] | None,
    typer.Argument(metavar="[ID... | CHANNEL]", help="Posts, turns (their answers) or a channel."),
]


def _register(verb: "Verb") -> None:
    @commands.command(verb, help=VERBS[verb][1])
    @asynchronous
    async def command(
        targets: Targets = None,
        state: by.State = None,
        kind: by.Kind = None,
        channel: by.Channel = None,
        chat: by.Chat = None,
        sender: by.Sender = None,
        since: by.Since = None,
        until: by.Until = None,
        text: by.Words = None,
        json: Json = False,
        config: Config = None,
    ) -> None:
        from postgate.app import open_log

        where = by.filter_of(channel, chat, sender, since, until, text, state, kind)
        async with open_log(settings_from(config)) as log:
            done = await _apply(log, verb, targets or [], where, config, json=json)
        raise typer.Exit(0 if done else NO)


async def _apply(
    log: "Log", verb: "Verb", ids: list[str], where: "Filter", config: Path | None, *, json: bool
) -> bool:
    """False if a post that was named is in no state for the verb."""
    from msgspec.structs import replace

    from postgate.cli.output import say, say_json
    from postgate.gateway import verbs
    from postgate.projections import finding, views
    from postgate.projections.filters import Filter

    name = where.channel or (ids[0] if len(ids) == 1 and not finding.is_id(ids[0]) else None)
    owners = await views.channel_owners(log.database) if name else {}
    if name and name not in owners:
        channels = settings_from(config, adapters=True).channels
        owners = {each: channel.tenant for each, channel in channels.items()}
    if where.channel and name not in owners:
        raise views.NotFound(f"There is no channel {name!r}.")
    if name in owners and not where.channel:
        ids, where = [], replace(where, channel=name)

    if ids:
        if where != Filter(channel=where.channel, chat=where.chat):
            raise views.BadQuery("Give ids or a filter, not both.")
        place = {"channel": where.channel, "chat": where.chat}
        try:
            whole = [await finding.resolve(log.database, None, id, **place) for id in ids]
        except views.NotFound as error:
            hint = f" The channels are: {', '.join(owners)}." if owners else ""
            raise views.NotFound(f"{error}{hint}") from None
        applied = await verbs.operate(log, None, verb, whole, operator())
    elif name and where == Filter(channel=name) and (verb == "pause" or verb == "resume"):
        changed = await verbs.operate_channel(log, None, verb, name, operator(), owners)
        if json:
            say_json({"channel": name, "changed": changed})
        else:
            unchanged = "was paused already" if verb == "pause" else "was not paused"
            say(f"{VERBS[verb][0]} channel {name}." if changed else f"Channel {name} {unchanged}.")
        return True
    else:
        applied = await verbs.operate_matching(log, None, verb, where, operator())
    if json:
        say_json(applied)
    else:
        await _report(log, verb, applied)
    return not (ids and applied.unchanged)


async def _report(log: "Log", verb: "Verb", applied: "Applied") -> None:
    from postgate.cli.output import counted, say
    from postgate.projections import verdict

    say(f"{VERBS[verb][0]} {counted(len(applied.changed), 'post')}.")
    for id in applied.unchanged[:LISTED]:
        say(f"Left {id} as it is: {(await verdict.delivered(log.database, None, id)).summary}")
    if len(applied.unchanged) > LISTED:
        say(f"Left {len(applied.unchanged) - LISTED:,} more as they are.")


for _verb in VERBS:
    _register(_verb)
