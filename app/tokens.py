"""Tokens, roles and dashboard sessions. Only digests are stored."""

import hashlib
import secrets
import time
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from faultwatch.app import limits
from faultwatch.app.db.database import SYSTEM, Database, Tx
from faultwatch.app.db.tables import sessions, tokens
from faultwatch.app.errors import ConflictError, InvalidError, NotFoundError
from faultwatch.app.settings import Settings
from faultwatch.app.times import SECOND

# A server trusts what it last read of a token for this long, so revoking takes this long.
CACHE_SECONDS = 1.0
SESSION_SECONDS = 30 * 86400
ALLOWS = {
    "ingest": {"ingest"},
    "viewer": {"viewer"},
    "operator": {"viewer", "operator"},
    "admin": {"ingest", "viewer", "operator", "admin"},
}


@dataclass(frozen=True)
class Identity:
    name: str
    role: str
    assets: frozenset[str] = frozenset()  # an ingest token's assets; empty is all

    def may(self, role: str) -> bool:
        return role in ALLOWS[self.role]


def digest(secret: str) -> str:
    # Tokens are long and random, so a fast hash is enough.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create(tx: Tx, name: str, role: str, assets: tuple[str, ...] = ()) -> str:
    if problem := "is the service's own" if name == SYSTEM else limits.name_problem(name):
        raise InvalidError(f"The token's name {problem}.")
    if assets and role != "ingest":
        raise InvalidError("Only an `ingest` token can be limited to assets.")
    secret = f"fw_{secrets.token_urlsafe(32)}"
    row = {
        "name": name,
        "digest": digest(secret),
        "role": role,
        "assets": assets,
        "created": tx.now,
    }
    insert = tx.insert(tokens).values(row).on_conflict_do_nothing()
    if tx.conn.scalar(insert.returning(tokens.c.name)) is None:
        raise ConflictError(
            f"There is a token named {name!r} already. Revoke it, or choose another name."
        )
    return secret


def create_first(tx: Tx) -> str | None:
    """An administrator's token, where there is none."""
    if tx.conn.scalar(sa.select(sa.exists().where(tokens.c.role == "admin"))):
        return None
    try:
        return create(tx, "admin", "admin")
    except ConflictError:  # another replica was first
        return None


def listing(tx: Tx) -> list[Any]:
    return list(tx.conn.execute(sa.select(tokens).order_by(tokens.c.created)))


def revoke(tx: Tx, name: str, keep_an_admin: bool = False) -> None:
    # They are locked, so that two administrators cannot revoke each other at once.
    admins = sa.select(tokens.c.name).where(tokens.c.role == "admin").order_by(tokens.c.name)
    if keep_an_admin and list(tx.conn.scalars(admins.with_for_update())) == [name]:
        raise ConflictError("This is the last administrator's token. Create another one first.")
    if not tx.conn.execute(tokens.delete().where(tokens.c.name == name)).rowcount:
        raise NotFoundError(
            f"There is no token named {name!r}. `faultwatch token list` shows them."
        )


def open_session(tx: Tx, token: str) -> str:
    """A secret for a cookie, which stands for the token and ends with it."""
    tx.conn.execute(sessions.delete().where(sessions.c.expires < tx.now))
    secret = secrets.token_urlsafe(32)
    expires = tx.now + SESSION_SECONDS * SECOND
    tx.conn.execute(
        sessions.insert().values(digest=digest(secret), token_digest=digest(token), expires=expires)
    )
    return secret


def close_session(tx: Tx, secret: str) -> None:
    tx.conn.execute(sessions.delete().where(sessions.c.digest == digest(secret)))


class Keyring:
    """Tells who a secret belongs to. `recall` never waits; the others may ask the database."""

    def __init__(self, db: Database, settings: Settings) -> None:
        self._db = db
        configured = (
            (settings.metrics_token, "metrics", "viewer"),
            (settings.admin_token, "admin", "admin"),
        )
        self._fixed = {
            digest(token.get_secret_value()): Identity(name, role)
            for token, name, role in configured
            if token
        }
        self._recent: dict[str, tuple[Identity, float]] = {}

    def refuse_configured(self, name: str) -> None:
        """What people do is recorded by name, so no two tokens may share one."""
        if any(identity.name == name for identity in self._fixed.values()):
            raise ConflictError(f"The service's own settings have a token named {name!r}.", "name")

    def recall(self, token: str) -> Identity | None:
        key = digest(token)
        identity, until = self._recent.get(key, (None, 0.0))
        return identity if time.monotonic() < until else self._fixed.get(key)

    def by_token(self, token: str) -> Identity | None:
        key, until = digest(token), time.monotonic() + CACHE_SECONDS
        with self._db.read(current=False) as tx:
            identity = self._find(tx, key)
        if identity:
            self._recent[key] = identity, until
        return identity

    def by_session(self, secret: str) -> Identity | None:
        with self._db.read(current=False) as tx:
            live = (sessions.c.digest == digest(secret)) & (sessions.c.expires > tx.now)
            key = tx.conn.scalar(sa.select(sessions.c.token_digest).where(live))
            return self._find(tx, key) if key else None

    def _find(self, tx: Tx, key: str) -> Identity | None:
        row = tx.conn.execute(sa.select(tokens).where(tokens.c.digest == key)).first()
        return Identity(row.name, row.role, frozenset(row.assets)) if row else self._fixed.get(key)
