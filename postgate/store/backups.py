"""pg_dump and pg_restore, for postgate's schema alone."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from postgate.domain.errors import Misconfigured, PostgateError, Unreachable
from postgate.store.database import describe
from postgate.store.embedded import programs
from postgate.store.tables import SCHEMA, metadata

Progress = Callable[[int, int], None]

_A_TABLE = re.compile(r"pg_\w+: (dumping contents of|processing data for) table")
_IN_USE = """
    SELECT EXISTS (SELECT FROM postgate.chats WHERE account <> '')
        OR EXISTS (SELECT FROM postgate.requests)
        OR EXISTS (SELECT FROM postgate.processes WHERE expires_at > now())
"""


class Backups:
    """All calls block. `progress` counts tables."""

    def __init__(self, url: str, home: Path, postgres_bin: Path | None) -> None:
        self._url, self._home, self._postgres_bin = url, home, postgres_bin

    def save(self, file: Path, progress: Progress) -> None:
        """The file appears whole or not at all, and only its owner can read it."""
        if file.exists():
            raise PostgateError(f"{file} exists already. Choose another name.")
        if not self._has_schema():
            raise Misconfigured("postgate has no tables in this database.")
        try:
            with tempfile.TemporaryDirectory(prefix=f".{file.name}.", dir=file.parent) as folder:
                draft = Path(folder, "dump")
                self._run("pg_dump", progress, "-Fc", f"--schema={SCHEMA}", f"--file={draft}")
                draft.chmod(0o600)
                draft.rename(file)
        except OSError as error:
            raise PostgateError(f"Cannot write {file}: {error.strerror}.") from None

    def load(self, file: Path, progress: Progress) -> None:
        """In one transaction, and never over data."""
        if self._has_schema() and self._ask(_IN_USE):
            raise PostgateError(
                "This database holds postgate's data, or a gateway is using it. "
                "Restore into an empty one."
            )
        options = ("--single-transaction", "--no-owner", "--clean", "--if-exists")
        self._run("pg_restore", progress, *options, str(file.absolute()))
        if not self._has_schema():
            raise PostgateError(f"{file} was restored, but holds none of postgate's tables.")
        self._ask(f"ANALYZE {', '.join(metadata.tables)}")

    def _has_schema(self) -> bool:
        return self._ask("SELECT to_regclass('postgate.chats')") is not None

    def _ask(self, statement: str) -> object:
        try:
            with psycopg.connect(self._url, autocommit=True, connect_timeout=5) as connection:
                cursor = connection.execute(statement)
                return cursor.fetchall()[0][0] if cursor.description else None
        except psycopg.Error as error:
            raise Unreachable(f"Cannot use the database: {describe(error)}") from None

    def _run(self, name: str, progress: Progress, *arguments: str) -> None:
        major = int(str(self._ask("SHOW server_version_num"))) // 10000
        program = programs.client(name, major, self._home, self._postgres_bin)
        # Everyone on the machine can read a command line.
        parts = conninfo_to_dict(self._url)
        password = {"PGPASSWORD": str(parts.pop("password"))} if "password" in parts else {}
        command = [str(program), "--verbose", "-w", "-d", make_conninfo("", **parts), *arguments]
        environment = os.environ | password | {"LC_ALL": "C"}
        done, errors = 0, []
        with subprocess.Popen(
            command, env=environment, stderr=subprocess.PIPE, errors="replace"
        ) as process:
            for line in process.stderr or ():
                if _A_TABLE.match(line):
                    done += 1
                    progress(done, max(done, len(metadata.tables) + 1))
                elif line.startswith(f"{name}: error:"):  # further lines may quote a row
                    errors.append(line.strip())
        if process.returncode:
            raise PostgateError("\n".join(errors) or f"{name} ended with {process.returncode}.")
