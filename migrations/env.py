"""Alembic's entry point. `faultwatch.app.db.schema` supplies the connection and transaction."""

from alembic import context

from faultwatch.app.db.tables import metadata

context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=metadata,
    render_as_batch=True,
)
context.run_migrations()
