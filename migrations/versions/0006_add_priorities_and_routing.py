"""Add priorities, notes on alarms, and who gets and has heard of each alarm."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("alarms", sa.Column("priority", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("alarms", sa.Column("worsened", sa.Boolean()))
    for name in ("called", "answered"):
        op.add_column("alarms", sa.Column(name, sa.BigInteger()))
    op.add_column("alarm_events", sa.Column("note", sa.Text()))
    op.add_column("destinations", sa.Column("areas", sa.JSON()))
    op.add_column(
        "destinations", sa.Column("min_priority", sa.Integer(), nullable=False, server_default="0")
    )
    op.add_column("destinations", sa.Column("unacknowledged_for", sa.Double()))
    op.create_index("ix_alarms_raised", "alarms", ["raised_time"])
    op.create_table(
        "told",
        sa.Column("alarm_id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), nullable=False),
        sa.Column("destination_id", sa.Integer(), nullable=False),
        sa.ForeignKeyConstraint(
            ["alarm_id"], ["alarms.id"], name="fk_told_alarm_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["destination_id"],
            ["destinations.id"],
            name="fk_told_destination_id",
            ondelete="CASCADE",
        ),
        sa.PrimaryKeyConstraint("alarm_id", "destination_id", name="pk_told"),
    )
    op.execute(
        "UPDATE alarms SET called = created, answered = (SELECT min(created) FROM alarm_events "
        "WHERE alarm_id = alarms.id AND (event = 'acknowledged' OR event LIKE 'labelled%'))"
    )
    op.execute(
        "UPDATE alarms SET priority = 1 WHERE kind IN ('anomaly', 'limit') AND NOT provisional"
    )
    op.execute(
        "INSERT INTO told SELECT alarms.id, destinations.id FROM alarms, destinations "
        "WHERE end_time IS NULL AND NOT quiet"
    )
