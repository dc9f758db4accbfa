"""Record each MQTT session's subscriptions, and who is still owed a message."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "subscriptions",
        sa.Column("client", sa.Text(), nullable=False),
        sa.Column("topic", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("client", "topic", name="pk_subscriptions"),
    )
    op.add_column("outbox", sa.Column("owed", sa.JSON()))
