"""Settling a create whose outcome is unknown, with the best means that the platform has."""

from typing import Literal

from postgate.domain.means import Means
from postgate.domain.post import Doubt

Rung = Literal["repeat", "look", "placeholder", "resend", "fill", "fill_marked", "abandon", "hold"]

# After this many looks in a row have failed, a fence shows whether only looking is broken.
PATIENCE = 20
# A repeat must arrive inside the key's window, not merely leave inside it.
KEY_MARGIN = 0.8


def next_rung(
    doubt: Doubt,
    means: Means,
    now: float,
    me: int,
    *,
    wanted: bool,
    editable: bool,
    restored: bool = False,
) -> Rung | float:
    """The next step, or the time to ask again. Receipts settle a doubt by themselves."""
    keyed = now < doubt.began_at + means.abilities.key_window_s * KEY_MARGIN
    # The backup knows neither the key of what was sent after it, nor what that was edited into.
    keyed &= doubt.resent or not restored
    # A key may be bound to credentials, and another process may have been given new ones.
    if keyed and wanted and doubt.attempt.owner == me:
        return "repeat"
    can_look = means.find and not doubt.blind and doubt.failed_looks < PATIENCE
    if can_look and doubt.looked_at is None:
        return "look"
    if keyed and (wanted or not can_look):
        return "repeat"
    if not wanted:
        return "abandon"
    may_repeat = means.settings.on_unknown == "repeat" or doubt.released
    if doubt.fence:
        return "fill" if can_look and not restored else "fill_marked" if may_repeat else "hold"
    if now < doubt.quiet_until:
        return doubt.quiet_until
    if editable:
        provable = means.find and not (doubt.blind or restored)
        return "placeholder" if may_repeat or provable else "hold"
    if can_look and (doubt.looked_at or 0) < doubt.quiet_until:
        return "look"
    return "resend" if may_repeat and not doubt.resent else "hold"
