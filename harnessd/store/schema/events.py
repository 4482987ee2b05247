"""Events, which are only ever appended, and what the receiver needs to decide on one."""

from sqlalchemy import Boolean, Column, Float, ForeignKey, Index, Integer, LargeBinary, Table, Text

from harnessd.store.schema import metadata

events = Table(
    "events",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("received_at", Float, nullable=False),
    Column("source", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("subject", Text, nullable=False),
    Column("actor", Text),
    Column("title", Text),
    Column("repo", Text),
    Column("number", Integer),
    Column("digest", Text, nullable=False),
    Column("action", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("verb", Text, nullable=False),
    Column("detail", LargeBinary, nullable=False),  # the whole normalised event; see `event_detail`
    Index("events_by_subject", "subject"),
    sqlite_autoincrement=True,
)

# Hashes of what makes a delivery a duplicate. They outlive pruned events, so there is no foreign key.
event_keys = Table(
    "event_keys",
    metadata,
    Column("key", LargeBinary, primary_key=True),
    Column("event_id", Integer, nullable=False),
    sqlite_with_rowid=False,
)

# Keys that have not been moved to event_keys yet, each followed by its event's id. A row goes by its last event.
new_event_keys = Table(
    "new_event_keys",
    metadata,
    Column("event_id", Integer, primary_key=True),
    Column("hashes", LargeBinary, nullable=False),
)

# Bloom filters of event_keys. Whatever adds a key there must add it to its bucket's filter, or delete that.
event_key_filters = Table(
    "event_key_filters",
    metadata,
    Column("bucket", Integer, primary_key=True),
    Column("bits", LargeBinary, nullable=False),
)

# Events that the conductor has yet to look at.
pending_events = Table(
    "pending_events",
    metadata,
    Column("event_id", Integer, ForeignKey("events.id", ondelete="CASCADE"), primary_key=True),
    Column("source", Text, nullable=False),
)

# What the conductor made of an event. It overrules the action stored with the event.
event_outcomes = Table(
    "event_outcomes",
    metadata,
    Column("event_id", Integer, ForeignKey("events.id", ondelete="CASCADE"), primary_key=True),
    Column("subject", Text, nullable=False),
    Column("time", Float, nullable=False),
    Column("action", Text, nullable=False),
    Column("reason", Text, nullable=False),
    # These three replace the event's own fields, with what the service's API said about it.
    Column("deed", Text, nullable=False),
    Column("login", Text, nullable=False),
    Column("private", Boolean),  # null if unknown
    Column("turn_id", Integer),  # the turn that it started
    Index("event_outcomes_by_subject", "subject", "turn_id"),
)

# Deliveries that the receiver turned away, counted by source and HTTP status.
refusals = Table(
    "refusals",
    metadata,
    Column("source", Text, primary_key=True),
    Column("status", Integer, primary_key=True),
    Column("cause", Text, nullable=False),
    Column("time", Float, nullable=False),
    Column("deliveries", Integer, nullable=False),
)

# The agent's own user at each service, as the conductor last learnt it.
accounts = Table(
    "accounts",
    metadata,
    Column("source", Text, primary_key=True),
    Column("site", Text, nullable=False),
    Column("credential", Text, nullable=False),  # a hash, which tells when the token has been replaced
    Column("login", Text, nullable=False),
    Column("user_id", Text, nullable=False),
)

# The name by which a configured site goes in its own webhooks.
site_aliases = Table(
    "site_aliases",
    metadata,
    Column("source", Text, primary_key=True),
    Column("site", Text, primary_key=True),
    Column("alias", Text, nullable=False),
)

# Subjects that the agent is working on, where it need not be addressed again.
engagements = Table(
    "engagements",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("audience", Text, primary_key=True),  # public or private
    Column("since", Integer, nullable=False),  # the event that began it
    sqlite_with_rowid=False,
)
