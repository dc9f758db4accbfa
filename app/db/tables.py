"""The tables. Every time is in Unix microseconds. docs/storage.md describes the encodings."""

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
    }
)

# SQLite numbers rows only in a column declared as exactly INTEGER.
Id = BigInteger().with_variant(Integer, "sqlite")


def _asset_id(primary_key: bool = False) -> Column[int]:
    key = ForeignKey("assets.id", ondelete="CASCADE")
    return Column("asset_id", Integer, key, primary_key=primary_key, nullable=False)


assets = Table(
    "assets",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("settings", JSON, nullable=False, default=dict),
    # Raised by every change to the asset, so that a replica knows when its copy is stale.
    Column("revision", BigInteger, nullable=False, default=0),
    Column("state", LargeBinary, nullable=False, default=b"{}"),
    Column("readings", BigInteger, nullable=False, default=0),
    Column("first_time", BigInteger),
    Column("last_time", BigInteger),
    Column("score", Double),
    # By the server's clock: when live data last came, and how long before that is silence.
    Column("seen", BigInteger),
    Column("patience", BigInteger),
    Column("pending_until", BigInteger),
    Column("model", Integer),
    Column("held", Boolean, nullable=False, default=False),
    # A retrain is due while wanted > trained.
    Column("wanted", BigInteger, nullable=False, default=0),
    Column("trained", BigInteger, nullable=False, default=0),
    Column("reason", Text),
    Column("requested_by", Text),
    Column("training_error", Text),
    Column("lease_owner", Text),
    Column("lease_until", BigInteger, nullable=False, default=0),
    Column("attempts", Integer, nullable=False, default=0),
    # The names of the settings that were made on the asset itself, with spaces between.
    Column("own", Text, nullable=False, server_default=""),
    # Two of its settings, to search by.
    Column("type", Text),
    Column("area", Text),
    # The revision of its type that it has taken in, and what it offers its siblings: assets/types.py.
    Column("type_revision", BigInteger, nullable=False, server_default="0"),
    Column("baseline", Text),
    # By sensor, and what they were worked out from.
    Column("forecasts", JSON),
    Column("forecast_revision", BigInteger, nullable=False, server_default="0"),
    Index("ix_assets_type", "type", "type_revision"),
    sqlite_autoincrement=True,
)

types = Table(
    "types",
    metadata,
    Column("name", Text, primary_key=True),
    Column("settings", JSON, nullable=False),
    Column("features", JSON, nullable=False),
    # The members' baselines and fault labels that the others learn from.
    Column("baselines", JSON, nullable=False),
    Column("faults", JSON, nullable=False),
    Column("revision", BigInteger, nullable=False),
)

features = Table(
    "features",
    metadata,
    _asset_id(primary_key=True),
    # The sensor's stable id: its place in the asset's readings, counted from 0 and never reused.
    Column("slot", Integer, primary_key=True, autoincrement=False),
    Column("name", Text, nullable=False),
    Column("unit", Text),
    Column("role", Text, nullable=False),
    Column("low", Double),
    Column("high", Double),
    Column("max_age", Double),
    Column("retired", Boolean, nullable=False),
    Column("period", Double),
    Column("own", Text, nullable=False, server_default=""),
)

# No foreign keys on these two: ingest holds the asset's lock anyway, and a deletion goes in steps.
chunks = Table(
    "chunks",
    metadata,
    Column("asset_id", Integer, primary_key=True),
    Column("last_time", BigInteger, primary_key=True),
    Column("first_time", BigInteger, nullable=False),
    Column("readings", Integer, nullable=False),
    # Null in the newest few, which are not packed yet.
    Column("score", Double),
    Column("summary", LargeBinary),
    Column("data", LargeBinary, nullable=False),
)

# Scored readings of many assets that are committed, and not yet in their assets' chunks.
journal = Table(
    "journal",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("sensors", Text, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

models = Table(
    "models",
    metadata,
    _asset_id(primary_key=True),
    Column("version", Integer, primary_key=True, autoincrement=False),
    Column("created", BigInteger, nullable=False),
    Column("reason", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("sigma_ratio", Double, nullable=False),
    Column("details", JSON, nullable=False),
    Column("data", LargeBinary, nullable=False),
    # Stored by a release that promised never to remove it.
    Column("permanent", Boolean),
)

labels = Table(
    "labels",
    metadata,
    Column("id", Id, primary_key=True),
    _asset_id(),
    Column("start_time", BigInteger, nullable=False),
    Column("end_time", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),
    Column("name", Text),
    Column("note", Text),
    Column("alarm_id", BigInteger),
    Column("author", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    # The first model version that was fitted with this label.
    Column("model", Integer),
    Index("ix_labels_asset", "asset_id"),
    sqlite_autoincrement=True,
)

changes = Table(
    "changes",
    metadata,
    Column("id", Id, primary_key=True),
    _asset_id(),
    Column("time", BigInteger, nullable=False),
    Column("note", Text),
    Column("author", Text, nullable=False),
    Column("created", BigInteger, nullable=False),
    Index("ix_changes_asset", "asset_id"),
    sqlite_autoincrement=True,
)

alarms = Table(
    "alarms",
    metadata,
    Column("id", Id, primary_key=True),
    _asset_id(),
    Column("kind", Text, nullable=False),
    Column("start_time", BigInteger, nullable=False),
    Column("end_time", BigInteger),
    # The readings at which the on-delay and the off-delay ran out.
    Column("raised_time", BigInteger, nullable=False),
    Column("cleared_time", BigInteger),
    Column("created", BigInteger, nullable=False),
    Column("score", Double),
    Column("peak_score", Double),
    Column("sensors", JSON, nullable=False),
    Column("resembles", Text),
    Column("model", Integer),
    Column("provisional", Boolean, nullable=False, default=False),
    Column("learnt", Boolean, nullable=False, default=False),
    Column("quiet", Boolean, nullable=False),
    Column("acknowledged_by", Text),
    Column("shelved_until", BigInteger),
    Column("label_id", Id, ForeignKey("labels.id", ondelete="SET NULL")),
    Column("trend", Text),
    # What cleared it, unless the machine or the instrument recovered: see alarms/decisions.py.
    Column("ended_by", Text),
    Column("resembled_label", BigInteger),
    # 0 to 2, by tracking/priority.py.
    Column("priority", Integer, nullable=False, server_default="0"),
    Column("worsened", Boolean),
    # By the server's clock: when it last began to call for an answer, and when it first had one.
    Column("called", BigInteger),
    Column("answered", BigInteger),
    Index("ix_alarms_raised", "raised_time"),
    Index("ix_alarms_start", "start_time", "id"),
    Index("ix_alarms_asset", "asset_id", "start_time"),
    Index("ix_alarms_end", "end_time"),
    Index("ix_alarms_shelved", "shelved_until"),
    sqlite_autoincrement=True,
)

alarm_events = Table(
    "alarm_events",
    metadata,
    Column("id", Id, primary_key=True),
    Column("alarm_id", Id, ForeignKey("alarms.id", ondelete="CASCADE"), nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("author", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("note", Text),
    Index("ix_alarm_events_alarm", "alarm_id"),
)

destinations = Table(
    "destinations",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("kind", Text, nullable=False),
    Column("url", Text, nullable=False),
    Column("secret", Text),
    Column("enabled", Boolean, nullable=False, default=True),
    Column("error", Text),
    Column("lease_until", BigInteger, nullable=False, default=0),
    Column("repeated", BigInteger, nullable=False, default=0),
    Column("areas", JSON),
    Column("min_priority", Integer, nullable=False, server_default="0"),
    Column("unacknowledged_for", Double),
    sqlite_autoincrement=True,
)

# Who has been sent word of an alarm that is still active.
told = Table(
    "told",
    metadata,
    Column("alarm_id", Id, ForeignKey("alarms.id", ondelete="CASCADE"), primary_key=True),
    Column(
        "destination_id",
        Integer,
        ForeignKey("destinations.id", ondelete="CASCADE"),
        primary_key=True,
    ),
)

outbox = Table(
    "outbox",
    metadata,
    Column("id", Id, primary_key=True),
    Column(
        "destination_id", Integer, ForeignKey("destinations.id", ondelete="CASCADE"), nullable=False
    ),
    Column("message_id", Text, nullable=False),
    Column("event", Text, nullable=False),
    Column("alarms", JSON, nullable=False),
    Column("gather", Boolean, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("due", BigInteger, nullable=False),
    Column("attempts", Integer, nullable=False, default=0),
    # Queued by a release that promised never to drop it.
    Column("permanent", Boolean),
    # The parts that are still to be sent, once some have been.
    Column("owed", JSON),
    Index("ix_outbox_destination", "destination_id", "id"),
    sqlite_autoincrement=True,
)

# What each MQTT session is subscribed to.
subscriptions = Table(
    "subscriptions",
    metadata,
    Column("client", Text, primary_key=True),
    Column("topic", Text, primary_key=True),
)

tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, primary_key=True),
    Column("digest", Text, nullable=False, unique=True),
    Column("role", Text, nullable=False),
    Column("assets", JSON, nullable=False),
    Column("created", BigInteger, nullable=False),
)

sessions = Table(
    "sessions",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("token_digest", Text, nullable=False),
    Column("expires", BigInteger, nullable=False),
)

# Written by /ready, to show that writing works.
heartbeat = Table("heartbeat", metadata, Column("data", LargeBinary, nullable=False))
