"""The running service's parts, started and stopped together."""

from contextlib import ExitStack
from typing import Protocol

from faultwatch.app.actions import deletion, types
from faultwatch.app.db.database import Database
from faultwatch.app.ingest.pipeline import Ingest
from faultwatch.app.ingest.timers import Timers
from faultwatch.app.ingest.writer import Writer
from faultwatch.app.queries import fleet, forecasts
from faultwatch.app.refusals import Refusals
from faultwatch.app.routine import Routine
from faultwatch.app.scoring.warm_up import WarmUp
from faultwatch.app.settings import Settings
from faultwatch.app.tokens import Keyring
from faultwatch.app.training.trainer import Trainer


class Part(Protocol):
    def start(self) -> None: ...
    def stop(self) -> None: ...


class Runtime:
    def __init__(self, db: Database, settings: Settings) -> None:
        self.db = db
        self.settings = settings
        self.refusals = Refusals(db.clock)
        self.keyring = Keyring(db, settings)
        self.trainer = Trainer(db, settings)
        ingest = Ingest(db, settings.future_seconds, settings.cache_mb)
        ingest.on_training_due = self.trainer.nudge
        ingest.defer()
        self.writer = Writer(ingest)
        self.members = Routine("types", self._follow_types, 0.5)
        self.parts: list[Part] = [
            WarmUp(),
            self.trainer,
            self.writer,
            self.members,
            Routine("forecasts", lambda: forecasts.renew(db), 2),
            Routine("timers", Timers(db).step, 1),
            Routine("tidy", db.tidy, 3),
        ]
        if days := settings.retention_days:
            self.parts.append(Routine("retention", lambda: deletion.expire(db, days), 3600))

    def run(self) -> ExitStack:
        """Start every part. Leaving the stack stops them, inputs first."""
        with ExitStack() as stack:
            stack.callback(self.db.close)
            stack.callback(self.db.catch_up)
            for part in self.parts:
                part.start()
                stack.callback(part.stop)
            return stack.pop_all()

    def _follow_types(self) -> None:
        if types.update_members(self.db):
            self.trainer.nudge()

    def timezone(self, asset: str | None) -> str:
        with self.db.read(current=False) as tx:
            return fleet.timezone(tx, asset)
