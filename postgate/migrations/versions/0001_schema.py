"""Create the schema."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects import postgresql

from postgate.migrations import script

revision = "0001"
down_revision = None


def upgrade() -> None:
    _create_tables()
    # Rows here live for moments, so vacuum by count rather than by share of the table.
    for table in ("agenda", "outbox"):
        op.execute(
            f"ALTER TABLE postgate.{table} SET (autovacuum_vacuum_scale_factor = 0, "
            "autovacuum_vacuum_threshold = 2000, autovacuum_vacuum_cost_delay = 0, "
            "vacuum_truncate = false)"
        )
    # Room for the next version of a row on its own page spares the indexes.
    op.execute("ALTER TABLE postgate.chats SET (fillfactor = 50)")
    for name in ("0001_log.sql", "0001_replicas.sql", "0001_requests.sql", "0001_views.sql"):
        op.execute(script(name))
    op.execute(script("0001_origin.sql"))


def _create_tables() -> None:
    op.create_table(
        "agenda",
        sa.Column("chat_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("queue", sa.Text(), nullable=False),
        sa.Column("owner", sa.BigInteger(), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("offered_until", sa.Double(), nullable=True),
        sa.PrimaryKeyConstraint("chat_id", "queue", "owner"),
        schema="postgate",
    )
    op.create_index(
        "agenda_due",
        "agenda",
        ["account", "queue", "due_at"],
        unique=False,
        schema="postgate",
        postgresql_where="owner = 0",
    )
    op.create_table(
        "callbacks",
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("events", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.PrimaryKeyConstraint("channel"),
        schema="postgate",
    )
    op.create_table(
        "channels",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("max_file_mb", sa.Integer(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
        schema="postgate",
    )
    op.create_table(
        "chats",
        sa.Column("id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("chat", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("version", sa.BigInteger(), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("head", postgresql.JSONB(astext_type=sa.Text()), nullable=False),
        sa.Column("not_before", sa.DateTime(timezone=True), nullable=True),
        sa.Column("lane", postgresql.JSONB(astext_type=sa.Text()), nullable=False),
        sa.PrimaryKeyConstraint("id"),
        schema="postgate",
    )
    op.create_index(
        "chats_by_channel", "chats", ["channel", "chat"], unique=False, schema="postgate"
    )
    op.create_index("chats_by_tenant", "chats", ["tenant"], unique=False, schema="postgate")
    op.create_index(
        "chats_by_wait",
        "chats",
        ["not_before"],
        unique=False,
        schema="postgate",
        postgresql_where="not_before IS NOT NULL",
    )
    op.create_index(
        "chats_of_whole_channels",
        "chats",
        ["channel"],
        unique=False,
        schema="postgate",
        postgresql_where="account = ''",
    )
    op.create_table(
        "contents",
        sa.Column("chat_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("body", postgresql.JSONB(astext_type=sa.Text()), nullable=False),
        sa.PrimaryKeyConstraint("chat_id", "seq"),
        schema="postgate",
    )
    op.create_table(
        "cursors",
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("cursor", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("account"),
        schema="postgate",
    )
    op.create_table(
        "events",
        sa.Column("chat_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("type", sa.Text(), nullable=False),
        sa.Column("format", sa.SmallInteger(), nullable=False),
        sa.Column("subject", sa.Text(), nullable=True),
        sa.Column("commit_id", sa.BigInteger(), nullable=False),
        sa.Column("data", postgresql.JSONB(astext_type=sa.Text()), nullable=False),
        sa.PrimaryKeyConstraint("chat_id", "seq"),
        schema="postgate",
    )
    op.create_index(
        "events_by_operators",
        "events",
        ["at"],
        unique=False,
        schema="postgate",
        postgresql_where=(
            "type IN ('PostRetried', 'PostPaused', 'PostResumed', 'PostEnded', "
            "'DoubtSettled', 'ChannelPaused', 'ChannelResumed', "
            "'ProjectionsRebuilt', 'ContentErased', 'ErasureFinished') AND data ? "
            "'by'"
        ),
    )
    op.create_index(
        "events_by_subject",
        "events",
        ["chat_id", "subject", "seq"],
        unique=False,
        schema="postgate",
        postgresql_where="subject IS NOT NULL",
    )
    op.create_index(
        "events_by_time", "events", ["at"], unique=False, schema="postgate", postgresql_using="brin"
    )
    op.create_table(
        "files",
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("chat_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("media_type", sa.Text(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=True),
        sa.Column("transcript", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        schema="postgate",
    )
    op.create_index("files_by_chat", "files", ["chat_id", "seq"], unique=False, schema="postgate")
    op.create_table(
        "keys",
        sa.Column("chat_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("identity", sa.Text(collation="C"), nullable=False),
        sa.Column("seq", sa.BigInteger(), nullable=False),
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.PrimaryKeyConstraint("chat_id", "kind", "identity"),
        schema="postgate",
    )
    op.create_index(
        "keys_by_message",
        "keys",
        ["identity"],
        unique=False,
        schema="postgate",
        postgresql_where="kind IN ('message', 'sent') AND identity <> ''",
    )
    op.create_index("keys_by_time", "keys", ["account", "at"], unique=False, schema="postgate")
    op.create_table(
        "origin",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("identity", sa.Text(), nullable=False),
        sa.Column("timeline", sa.Text(), nullable=False),
        sa.Column("table_oid", sa.BigInteger(), nullable=False),
        sa.Column("server_started_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("restored_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("recovering", sa.Boolean(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
        schema="postgate",
    )
    op.create_table(
        "outbox",
        sa.Column("post_id", sa.Text(collation="C"), nullable=False),
        sa.Column("chat_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("queued_at", sa.Double(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("post_id"),
        schema="postgate",
    )
    op.create_index(
        "outbox_in_order",
        "outbox",
        ["chat_id", "queued_at", "position"],
        unique=False,
        schema="postgate",
    )
    op.create_table(
        "pairings",
        sa.Column("account", sa.Text(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("chat", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("role", sa.Text(), nullable=True),
        sa.Column("approved_by", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("account", "sender"),
        sa.UniqueConstraint("code"),
        schema="postgate",
    )
    op.create_table(
        "post_states",
        sa.Column("id", sa.Text(collation="C"), nullable=False),
        sa.Column("chat_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("turn_id", sa.Text(collation="C"), nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("in_doubt", sa.Boolean(), nullable=False),
        sa.Column("possible_repeat", sa.Boolean(), nullable=False),
        sa.Column("receipt", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("message_ids", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("irremovable", postgresql.ARRAY(sa.Text()), nullable=False),
        sa.Column("opened_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("retry_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("settled_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        schema="postgate",
    )
    op.create_index(
        "posts_by_chat", "post_states", ["chat_id", "opened_at"], unique=False, schema="postgate"
    )
    op.create_index("posts_by_time", "post_states", ["opened_at"], unique=False, schema="postgate")
    op.create_index(
        "posts_by_turn",
        "post_states",
        ["turn_id"],
        unique=False,
        schema="postgate",
        postgresql_where="turn_id IS NOT NULL",
    )
    op.create_index(
        "posts_cancelled",
        "post_states",
        ["opened_at"],
        unique=False,
        schema="postgate",
        postgresql_where="state = 'cancelled' AND kind <> 'progress'",
    )
    op.create_index(
        "posts_of_rare_kinds",
        "post_states",
        ["kind", "opened_at"],
        unique=False,
        schema="postgate",
        postgresql_where="kind NOT IN ('answer', 'progress')",
    )
    op.create_index(
        "posts_undelivered",
        "post_states",
        ["state", "opened_at"],
        unique=False,
        schema="postgate",
        postgresql_where="state <> 'delivered'",
    )
    op.create_table(
        "processes",
        sa.Column("epoch", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column(
            "started_at",
            sa.DateTime(timezone=True),
            server_default=sa.text("now()"),
            nullable=False,
        ),
        sa.Column("expires_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("status", postgresql.JSONB(astext_type=sa.Text()), nullable=False),
        sa.PrimaryKeyConstraint("epoch"),
        schema="postgate",
    )
    op.create_table(
        "request_keys",
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("key", sa.Text(collation="C"), nullable=False),
        sa.Column("digest", sa.LargeBinary(), nullable=False),
        sa.Column("post_id", sa.Text(collation="C"), nullable=False),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("removed_as", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("tenant", "key"),
        schema="postgate",
    )
    op.create_index(
        "request_keys_by_post", "request_keys", ["post_id"], unique=False, schema="postgate"
    )
    op.create_table(
        "requests",
        sa.Column("id", sa.Text(collation="C"), nullable=False),
        sa.Column("number", sa.BigInteger(), sa.Identity(always=False), nullable=False),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("channel", sa.Text(), nullable=False),
        sa.Column("chat", sa.Text(), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("files", postgresql.JSONB(astext_type=sa.Text()), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("revises", sa.Text(collation="C"), nullable=True),
        sa.Column("backed_up_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        schema="postgate",
    )
    op.create_index(
        "requests_in_order",
        "requests",
        ["tenant", "channel", "number"],
        unique=False,
        schema="postgate",
    )
    op.create_index(
        "requests_revising",
        "requests",
        ["revises"],
        unique=False,
        schema="postgate",
        postgresql_where="revises IS NOT NULL",
    )
    op.create_table(
        "tool_users",
        sa.Column("agent", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("agent"),
        schema="postgate",
    )
    op.create_table(
        "turn_states",
        sa.Column("id", sa.Text(collation="C"), nullable=False),
        sa.Column("chat_id", sa.Uuid(as_uuid=False), nullable=False),
        sa.Column("thread", sa.Text(), nullable=False),
        sa.Column("position", sa.BigInteger(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
        sa.Column("sender", sa.Text(), nullable=False),
        sa.Column("messages", postgresql.ARRAY(sa.BigInteger()), nullable=False),
        sa.Column("runs", sa.Integer(), nullable=False),
        sa.Column("used_tools", sa.Boolean(), nullable=False),
        sa.Column("outcome", sa.Text(), nullable=True),
        sa.Column("cause", sa.Text(), nullable=False),
        sa.Column("post_id", sa.Text(collation="C"), nullable=True),
        sa.Column("received_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("ended_at", sa.DateTime(timezone=True), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        schema="postgate",
    )
    op.create_index(
        "turns_by_conversation",
        "turn_states",
        ["chat_id", "thread", "position"],
        unique=False,
        schema="postgate",
    )
    op.create_index("turns_by_sender", "turn_states", ["sender"], unique=False, schema="postgate")
    op.create_index("turns_by_time", "turn_states", ["started_at"], unique=False, schema="postgate")
    op.create_index(
        "turns_unanswered",
        "turn_states",
        ["outcome", "started_at"],
        unique=False,
        schema="postgate",
        postgresql_where="outcome IS NULL OR outcome <> 'answered'",
    )
    op.create_index(
        "turns_with_tools",
        "turn_states",
        ["agent"],
        unique=False,
        schema="postgate",
        postgresql_where=sa.text("used_tools"),
    )
    op.create_table(
        "file_chunks",
        sa.Column("file_id", sa.Text(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["file_id"], ["postgate.files.id"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("file_id", "number"),
        schema="postgate",
    )
    op.create_table(
        "leases",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("owner", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(["owner"], ["postgate.processes.epoch"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("name"),
        schema="postgate",
    )
