"""What the rules may use on one channel: its platform's abilities and its settings."""

from dataclasses import dataclass
from functools import cached_property

from postgate.domain.platform import Abilities, CanDelete, CanEdit, CanFind, CanType, Pace, Platform
from postgate.domain.policy import ChannelSettings


@dataclass(frozen=True, kw_only=True)
class Means:
    abilities: Abilities
    settings: ChannelSettings
    edit: bool
    delete: bool
    find: bool
    typing: bool

    @classmethod
    def of(cls, platform: Platform, settings: ChannelSettings) -> "Means":
        return cls(
            abilities=platform.abilities,
            settings=settings,
            edit=isinstance(platform, CanEdit),
            delete=isinstance(platform, CanDelete),
            find=isinstance(platform, CanFind),
            typing=isinstance(platform, CanType),
        )

    @property
    def rewrites(self) -> bool:
        """Whether any message can be edited, and not only a preview."""
        return self.edit and not self.abilities.edits_previews_only

    @property
    def streams(self) -> bool:
        return self.edit and self.settings.stream

    @property
    def shows_progress(self) -> bool:
        return self.rewrites and self.settings.progress != "off"

    @cached_property
    def max_messages(self) -> int | None:
        quota = self.abilities.reply_quota
        caps = (self.settings.max_messages, quota and max(1, quota - 1))
        return min(filter(None, caps), default=None)

    def paces(self, *, group: bool) -> tuple[Pace, ...]:
        if not self.settings.pacing:
            return ()
        return self.abilities.group_paces if group else self.abilities.chat_paces
