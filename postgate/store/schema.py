"""Creating and upgrading the schema."""

import io
from typing import TYPE_CHECKING

import anyio
from sqlalchemy import exc, text

from postgate import migrations
from postgate.domain.errors import Misconfigured
from postgate.store.database import Database, describe

if TYPE_CHECKING:
    from alembic.config import Config

OLDEST_POSTGRES = 15


def alembic_config(url: str | None = None) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"url": url})
    config.set_main_option("script_location", str(migrations.FOLDER).replace("%", "%%"))
    return config


def upgrade_sql() -> str:
    from alembic import command

    config = alembic_config()
    config.output_buffer = output = io.StringIO()
    command.upgrade(config, "head", sql=True)
    return output.getvalue()


async def current_revision(database: Database) -> str | None:
    facts = text(
        "SELECT current_setting('server_version_num')::int / 10000, "
        "current_setting('server_encoding'), to_regclass('postgate.alembic_version')"
    )
    try:
        [(major, encoding, table)] = await database.rows(facts)
        rows = await database.rows(text("TABLE postgate.alembic_version")) if table else ()
    except exc.DBAPIError as error:
        raise Misconfigured(f"Cannot read the schema: {describe(error)}") from None
    if major < OLDEST_POSTGRES:
        raise Misconfigured(f"postgate needs Postgres {OLDEST_POSTGRES} or later, not {major}.")
    if encoding != "UTF8":
        raise Misconfigured(f"postgate needs a database in UTF8, not {encoding}.")
    return rows[0][0] if rows else None


async def require_privileges(database: Database) -> None:
    closed = text(
        "SELECT relname FROM pg_class WHERE relnamespace = 'postgate'::regnamespace "
        "AND relkind = 'r' AND relname <> 'alembic_version' "
        "AND NOT (has_table_privilege(oid, 'SELECT') AND has_table_privilege(oid, 'INSERT')) "
        "ORDER BY relname"
    )
    if names := [name for (name,) in await database.rows(closed)]:
        raise Misconfigured(f"its user may not read and write the tables {', '.join(names)}")


async def upgrade(database: Database) -> bool:
    """Bring the schema up to date, and say whether it had to be."""
    current, newest = await current_revision(database), migrations.newest_revision()
    if current == newest:
        return False
    if current and current > newest:
        raise Misconfigured(
            f"The database is at schema {current}, and this postgate knows only up to {newest}. "
            "Upgrade postgate."
        )
    await anyio.to_thread.run_sync(_run_alembic, database)
    return True


def _run_alembic(database: Database) -> None:
    from alembic import command

    try:
        command.upgrade(alembic_config(database.locate()), "head")
    except exc.DBAPIError as error:
        raise Misconfigured(f"Cannot create the schema: {describe(error)}") from None
