"""Add types, and note which settings were made on each asset and sensor."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "types",
        sa.Column("name", sa.Text(), nullable=False),
        *(
            sa.Column(name, sa.JSON(), nullable=False)
            for name in ("settings", "features", "baselines", "faults")
        ),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name", name="pk_types"),
    )
    for table in ("assets", "features"):
        op.add_column(table, sa.Column("own", sa.Text(), nullable=False, server_default=""))
    for name in ("type", "area", "baseline"):
        op.add_column("assets", sa.Column(name, sa.Text()))
    for name in ("type_revision", "forecast_revision"):
        op.add_column(
            "assets", sa.Column(name, sa.BigInteger(), nullable=False, server_default="0")
        )
    op.add_column("assets", sa.Column("forecasts", sa.JSON()))
    op.add_column("alarms", sa.Column("resembled_label", sa.BigInteger()))
    op.create_index("ix_assets_type", "assets", ["type", "type_revision"])

    assets = sa.table("assets", sa.column("id"), sa.column("settings", sa.JSON()), sa.column("own"))
    conn = op.get_bind()
    for asset_id, settings, _ in conn.execute(assets.select()).all():
        conn.execute(assets.update().where(assets.c.id == asset_id).values(own=" ".join(settings)))
    op.execute("UPDATE features SET own = 'role' WHERE role <> 'monitored'")
    for name in ("unit", "low", "high", "max_age", "period"):
        op.execute(f"UPDATE features SET own = own || ' {name}' WHERE {name} IS NOT NULL")
