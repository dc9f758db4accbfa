"""The running service's parts, started and stopped together."""

from contextlib import ExitStack
from typing import Protocol

from faultwatch.app.db.database import Database
from faultwatch.app.services import fleet, history
from faultwatch.app.services.ingest import Ingest
from faultwatch.app.services.routine import Routine
from faultwatch.app.services.tokens import Keyring
from faultwatch.app.services.trainer import Trainer
from faultwatch.app.services.watchdog import Watchdog
from faultwatch.app.services.writer import Writer
from faultwatch.app.settings import Settings


class Part(Protocol):
    def start(self) -> None: ...
    def stop(self) -> None: ...


class Runtime:
    def __init__(self, db: Database, settings: Settings) -> None:
        self.db = db
        self.settings = settings
        self.keyring = Keyring(db, settings)
        self.trainer = Trainer(db, settings)
        self.writer = Writer(
            Ingest(db, settings.future_seconds, settings.cache_mb), self.trainer.nudge
        )
        self.parts: list[Part] = [
            self.trainer,
            self.writer,
            Routine("watchdog", Watchdog(db).step, 1),
        ]
        if days := settings.retention_days:
            self.parts.append(Routine("retention", lambda: history.expire(db, days), 3600))

    def run(self) -> ExitStack:
        """Start every part. Leaving the stack stops them, inputs first."""
        with ExitStack() as stack:
            stack.callback(self.db.close)
            for part in self.parts:
                part.start()
                stack.callback(part.stop)
            return stack.pop_all()

    def timezone(self, asset: str | None) -> str:
        with self.db.read() as tx:
            return fleet.timezone(tx, asset)
