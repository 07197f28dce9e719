"""Alembic's entry point, for `postgate migrate` and for plain `alembic` in a checkout."""

import psycopg
from alembic import context
from sqlalchemy import Connection, NullPool, create_engine

from postgate.settings import load_settings
from postgate.settings.location import locator
from postgate.store.tables import SCHEMA, metadata

# Any constant will do. It makes replicas that start together migrate one after the other.
LOCK = 0x706F737467617465


def migrate(connection: Connection | None) -> None:
    context.configure(
        connection=connection,
        dialect_name="postgresql",
        dialect_opts={"paramstyle": "named"},
        target_metadata=metadata,
        version_table_schema=SCHEMA,
        include_schemas=True,
        include_name=lambda name, kind, parents: kind != "schema" or name == SCHEMA,
        literal_binds=connection is None,
    )
    with context.begin_transaction():
        context.execute(f"SELECT pg_advisory_xact_lock({LOCK})")
        # CREATE SCHEMA IF NOT EXISTS would need the right to create one even where it exists.
        context.execute(
            f"DO $$ BEGIN IF to_regnamespace('{SCHEMA}') IS NULL "
            f"THEN CREATE SCHEMA {SCHEMA}; END IF; END $$"
        )
        # Otherwise a role named postgate makes it the default schema, which Alembic omits.
        context.execute("SET LOCAL search_path = pg_catalog")
        context.run_migrations()


if context.is_offline_mode():
    migrate(None)
else:
    url = context.config.attributes.get("url") or locator(load_settings(adapters=False))()
    engine = create_engine(
        "postgresql+psycopg://",
        creator=lambda: psycopg.connect(url, prepare_threshold=None),
        poolclass=NullPool,
        use_native_hstore=False,
    )
    with engine.connect() as opened:
        opened.dialect.default_schema_name = "pg_catalog"
        migrate(opened)
