"""The account that runs the server, and what it can reach. Postgres refuses to run as root."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from postgate.domain.errors import Misconfigured


class Account(NamedTuple):
    uid: int
    gid: int

    @classmethod
    def named(cls, name: str) -> "Account | None":
        import pwd  # absent on Windows, which can still use an external database

        with suppress(KeyError):
            entry = pwd.getpwnam(name)
            return cls(entry.pw_uid, entry.pw_gid)
        return None

    @classmethod
    def owning(cls, path: Path) -> "Account":
        status = path.stat()
        return cls(status.st_uid, status.st_gid)

    @property
    def name(self) -> str | None:
        import pwd

        with suppress(KeyError):
            return pwd.getpwuid(self.uid).pw_name
        return None

    def process_options(self) -> dict[str, Any]:
        """For subprocess: as this account, without our secrets, out of reach of Ctrl+C."""
        kept = {name: os.environ[name] for name in ("PATH", "TZ") if name in os.environ}
        options = {
            "env": kept | {"LC_ALL": "C"},
            "cwd": "/",
            "stdin": subprocess.DEVNULL,
            "start_new_session": True,
        }
        if self.uid == os.geteuid():
            return options
        return options | {"user": self.uid, "group": self.gid, "extra_groups": []}

    def require_access(self, folder: Path) -> None:
        if self.uid == os.geteuid():
            return
        for step in (*reversed(folder.parents), folder):
            # Asking as the account itself takes groups and access lists into account.
            probe = ["/bin/sh", "-c", 'test -x "$0"', str(step)]
            if subprocess.run(probe, check=False, **self.process_options()).returncode:
                raise Misconfigured(
                    f"Postgres does not run as root, and its account ({self.name or self.uid}) "
                    f"cannot enter {step}. Let it pass through that folder (chmod o+x), keep "
                    "home and postgres_bin outside it, or set database_url."
                )

    def take_over(self, folder: Path) -> None:
        if self.uid != os.geteuid():
            for path in (folder, *folder.rglob("*")):
                os.chown(path, self.uid, self.gid, follow_symlinks=False)


def is_root() -> bool:
    return os.name == "posix" and os.geteuid() == 0


def make_folder(folder: Path) -> None:
    """Create it and its parents, privately. A folder that exists is left as it is."""
    mode = 0o711 if is_root() else 0o700  # root's server passes through under another account
    for step in (*reversed(folder.parents), folder):
        if not step.is_dir():
            step.mkdir(mode, exist_ok=True)
            step.chmod(mode)  # whatever the umask
