"""The schema. It keeps to its own namespace, so it can live in an application's database."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    DateTime,
    Double,
    ForeignKey,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    SmallInteger,
    Table,
    Text,
    Uuid,
    func,
    text,
)
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

SCHEMA = "postgate"
metadata = MetaData(schema=SCHEMA)

Time = DateTime(timezone=True)
Id = Uuid(as_uuid=False)


def _key(name: str, type_: Any, *more: Any) -> Column[Any]:
    return Column(name, type_, *more, primary_key=True)


def _column(name: str, type_: Any, *more: Any, **options: Any) -> Column[Any]:
    return Column(name, type_, *more, nullable=False, **options)


# The log

BY_OPERATOR = (
    "type IN ('PostRetried', 'PostPaused', 'PostResumed', 'PostEnded', 'DoubtSettled', "
    "'ChannelPaused', 'ChannelResumed', 'ProjectionsRebuilt', 'ContentErased', 'ErasureFinished') "
    "AND data ? 'by'"
)

events = Table(
    "events",
    metadata,
    _key("chat_id", Id),
    _key("seq", BigInteger),
    _column("at", Time),
    _column("type", Text),
    _column("format", SmallInteger),
    Column("subject", Text),
    _column("commit_id", BigInteger),  # tells a writer whether a commit with no reply was its own
    _column("data", JSONB),
    Index("events_by_subject", "chat_id", "subject", "seq", postgresql_where="subject IS NOT NULL"),
    Index("events_by_time", "at", postgresql_using="brin"),
    Index("events_by_operators", "at", postgresql_where=BY_OPERATOR),
)

contents = Table(
    "contents",
    metadata,
    _key("chat_id", Id),
    _key("seq", BigInteger),
    _column("body", JSONB),
)

files = Table(
    "files",
    metadata,
    _key("id", Text),
    _column("chat_id", Id),
    _column("seq", BigInteger),  # the message that it came with, or the turn that attached it
    _column("name", Text),
    _column("media_type", Text),
    Column("size", BigInteger),  # null until every chunk is stored
    Column("transcript", Text),
    Index("files_by_chat", "chat_id", "seq"),
)

file_chunks = Table(
    "file_chunks",
    metadata,
    _key("file_id", Text, ForeignKey(files.c.id, ondelete="CASCADE")),
    _key("number", Integer),
    _column("data", LargeBinary),
)

# Every commit to a chat checks and raises its version. `head` and `not_before` are projections.
chats = Table(
    "chats",
    metadata,
    _key("id", Id),
    _column("account", Text),
    _column("chat", Text),
    _column("channel", Text),
    _column("tenant", Text),
    _column("version", BigInteger),
    _column("seq", BigInteger),
    _column("at", Time),
    _column("head", JSONB),
    Column("not_before", Time),
    _column("lane", JSONB),
    Index("chats_by_channel", "channel", "chat"),
    Index("chats_by_tenant", "tenant"),
    Index("chats_of_whole_channels", "channel", postgresql_where="account = ''"),
    Index("chats_by_wait", "not_before", postgresql_where="not_before IS NOT NULL"),
)

# Projections

turn_states = Table(
    "turn_states",
    metadata,
    _key("id", Text(collation="C")),
    _column("chat_id", Id),
    _column("thread", Text),
    _column("position", BigInteger),
    _column("agent", Text),
    _column("sender", Text),
    _column("messages", ARRAY(BigInteger)),
    _column("runs", Integer),
    _column("used_tools", Boolean),
    Column("outcome", Text),
    _column("cause", Text),
    Column("post_id", Text(collation="C")),
    _column("received_at", Time),
    _column("started_at", Time),
    Column("ended_at", Time),
    Index("turns_by_conversation", "chat_id", "thread", "position"),
    Index("turns_by_time", "started_at"),
    Index("turns_by_sender", "sender"),
    Index(
        "turns_unanswered",
        "outcome",
        "started_at",
        postgresql_where="outcome IS NULL OR outcome <> 'answered'",
    ),
    Index("turns_with_tools", "agent", postgresql_where=text("used_tools")),
)

post_states = Table(
    "post_states",
    metadata,
    _key("id", Text(collation="C")),
    _column("chat_id", Id),
    _column("thread", Text),
    Column("turn_id", Text(collation="C")),
    _column("kind", Text),
    _column("state", Text),
    _column("reason", Text),
    _column("in_doubt", Boolean),
    _column("possible_repeat", Boolean),
    _column("receipt", Text),
    _column("attempts", Integer),
    _column("message_ids", ARRAY(Text)),
    _column("irremovable", ARRAY(Text)),
    _column("opened_at", Time),
    _column("due_at", Time),
    Column("retry_at", Time),
    Column("settled_at", Time),
    Index("posts_by_turn", "turn_id", postgresql_where="turn_id IS NOT NULL"),
    Index("posts_by_time", "opened_at"),
    Index("posts_by_chat", "chat_id", "opened_at"),
    Index(
        "posts_of_rare_kinds",
        "kind",
        "opened_at",
        postgresql_where="kind NOT IN ('answer', 'progress')",
    ),
    Index("posts_undelivered", "state", "opened_at", postgresql_where="state <> 'delivered'"),
    # Dropped progress bubbles can outnumber these a thousandfold.
    Index(
        "posts_cancelled",
        "opened_at",
        postgresql_where="state = 'cancelled' AND kind <> 'progress'",
    ),
)

# Posts whose shown state differs from their wanted state.
outbox = Table(
    "outbox",
    metadata,
    _key("post_id", Text(collation="C")),
    _column("chat_id", Id),
    _column("queued_at", Double),
    _column("position", BigInteger),
    Index("outbox_in_order", "chat_id", "queued_at", "position"),
)

# Operational tables

# Chats with work that is due, or that a process (the owner) is at.
agenda = Table(
    "agenda",
    metadata,
    _key("chat_id", Id),
    _key("queue", Text),
    _key("owner", BigInteger),
    _column("account", Text),
    _column("due_at", Double),
    _column("size", Integer),
    Column("offered_until", Double),
    Index("agenda_due", "account", "queue", "due_at", postgresql_where="owner = 0"),
)

keys = Table(
    "keys",
    metadata,
    _key("chat_id", Id),
    _key("kind", Text),
    _key("identity", Text(collation="C")),
    _column("seq", BigInteger),
    _column("account", Text),
    _column("at", Time),
    Index("keys_by_time", "account", "at"),
    # For the audit. Its last condition keeps the log's own queries from choosing it.
    Index(
        "keys_by_message",
        "identity",
        postgresql_where="kind IN ('message', 'sent') AND identity <> ''",
    ),
)

processes = Table(
    "processes",
    metadata,
    _key("epoch", BigInteger, Identity()),
    _column("name", Text),
    _column("started_at", Time, server_default=func.now()),
    _column("expires_at", Time),
    _column("status", JSONB),
)

leases = Table(
    "leases",
    metadata,
    _key("name", Text),
    _column("owner", BigInteger, ForeignKey(processes.c.epoch, ondelete="CASCADE")),
)

cursors = Table(
    "cursors",
    metadata,
    _key("account", Text),
    _column("cursor", Text),
)

pairings = Table(
    "pairings",
    metadata,
    _key("account", Text),
    _key("sender", Text),
    _column("channel", Text),
    _column("tenant", Text),
    _column("chat", Text),
    _column("name", Text),
    _column("code", Text, unique=True),
    _column("expires_at", Time),
    Column("role", Text),  # null until approved
    Column("approved_by", Text),
)

# What other programs want sent

# The channels that a request may name.
channels = Table(
    "channels",
    metadata,
    _key("name", Text),
    _column("tenant", Text),
    _column("max_file_mb", Integer),
)

# Committed requests that no gateway has moved into the log yet.
requests = Table(
    "requests",
    metadata,
    _key("id", Text(collation="C")),
    _column("number", BigInteger, Identity()),
    _column("tenant", Text),
    _column("channel", Text),
    _column("chat", Text),
    _column("thread", Text),
    _column("text", Text),
    _column("files", JSONB),
    Column("due_at", Time),
    Column("revises", Text(collation="C")),
    Column("backed_up_at", Time),  # it was restored from a backup, and may have gone out since
    Index("requests_in_order", "tenant", "channel", "number"),
    Index("requests_revising", "revises", postgresql_where="revises IS NOT NULL"),
)

request_keys = Table(
    "request_keys",
    metadata,
    _key("tenant", Text),
    _key("key", Text(collation="C")),
    _column("digest", LargeBinary),
    _column("post_id", Text(collation="C")),
    _column("at", Time),
    Column("removed_as", Text),  # the post's last state, once it is no longer stored
    Index("request_keys_by_post", "post_id"),
)

# Agents that have taken a step in a turn which retention has removed.
tool_users = Table("tool_users", metadata, _key("agent", Text))

# Where the data last was, so that a restore from backup is noticed. It has one row.
origin = Table(
    "origin",
    metadata,
    _key("name", Text),
    _column("identity", Text),
    _column("timeline", Text),
    _column("table_oid", BigInteger),
    Column("server_started_at", Time),  # null: known to be behind, so no gateway may commit
    Column("restored_at", Time),  # when the latest restore was noticed
    _column("recovering", Boolean),
)

callbacks = Table(
    "callbacks",
    metadata,
    _key("channel", Text),
    _column("tenant", Text),
    _column("events", ARRAY(Text)),
)
