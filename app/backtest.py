"""Replaying a file with no server, through the service's own ingest and training."""

import tempfile
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from faultwatch.app import replay, spans
from faultwatch.app.actions import baselines, configuration, labelling
from faultwatch.app.alarms import records as alarms
from faultwatch.app.arrays import Flags, Floats
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import schedule
from faultwatch.app.db.database import Database
from faultwatch.app.db.schema import migrate
from faultwatch.app.errors import InvalidError
from faultwatch.app.ingest.batch import Batch
from faultwatch.app.ingest.pipeline import Ingest
from faultwatch.app.inputs.files import Chunk, Table
from faultwatch.app.queries import fleet
from faultwatch.app.schemas import AssetSettings, NewLabel, Training
from faultwatch.app.times import LATEST, Times, format_time
from faultwatch.app.training import publishing

ASSET = "backtest"
# The simulated operator looks this many readings after an alarm is raised, and then this often.
FIRST_LOOK = 30
LATER_LOOKS = 300


@dataclass
class Result:
    times: Times
    scores: Floats  # NaN where there was no model
    alarm: Flags  # an anomaly or limit alarm stood at this reading, as seen at the time
    truth: np.ndarray | None  # the label column: None for healthy, else the fault's name
    alarms: list[dict[str, Any]]
    sensors: list[dict[str, Any]]  # as GET /assets/{asset} gives them, at the end
    labels: int
    models: int

    @property
    def outlier(self) -> Flags:
        return self.scores > 1


def run(
    table: Table,
    train_rows: int | None = None,
    operator: bool = False,
    settings: AssetSettings | None = None,
    progress: Callable[[int], object] = lambda count: None,
) -> Result:
    """With `train_rows`, that many readings are the baseline. Without, the model learns as it would live."""
    if train_rows is not None and train_rows > table.readings:
        raise InvalidError(
            f"--train-rows is {train_rows}, but the file has {table.readings} readings."
        )
    with (
        tempfile.TemporaryDirectory(prefix="faultwatch-") as folder,
        # At the end of time no reading is in the future, and none is live.
        closing(Database(str(Path(folder, "backtest.db")), lambda: LATEST, durable=False)) as db,
    ):
        migrate(db)
        with db.write() as tx:
            configuration.configure(tx, ASSET, settings or AssetSettings())
        test = _Replay(db, table, train_rows or 0, operator)
        for part in replay.parts(table, test.room):
            test.feed(part)
            progress(len(part.times))
        return test.result()


class _Replay:
    def __init__(self, db: Database, table: Table, train_rows: int, operator: bool) -> None:
        self.db = db
        self.ingest = Ingest(db)
        self.sensors = tuple(table.sensors)
        self.train_rows = train_rows
        self.operator = operator
        self.count = 0
        self.times = np.empty(table.readings, np.int64)
        self.scores = np.empty(table.readings)
        self.truth: np.ndarray | None = None
        self.newest_alarm = 0
        self.looks: dict[
            int, tuple[int, int]
        ] = {}  # by alarm: the next look, and its first unseen row
        self.labels = 0

    def room(self) -> int | None:
        if self.count < self.train_rows:
            return self.train_rows - self.count
        with self.db.read() as tx:
            limits = [schedule.readings_to_next_check(assets.load(tx, ASSET))]
        if self.operator:
            limits += [FIRST_LOOK, *(due - self.count for due, _ in self.looks.values())]
        return min((limit for limit in limits if limit), default=None)

    def feed(self, part: Chunk) -> None:
        size = len(part.times)
        batch = Batch(size)
        batch.add([ASSET] * size, self.sensors, part.times, part.values, np.arange(size))
        outcome = self.ingest(batch)
        for index, reason in outcome.rejected.items():
            raise InvalidError(f"The reading at {format_time(int(part.times[index]))}: {reason}")
        rows = slice(self.count, self.count + size)
        self.times[rows], self.scores[rows] = part.times, outcome.scores
        if part.labels is not None:
            self.truth = np.empty(len(self.times), object) if self.truth is None else self.truth
            self.truth[rows] = part.labels
        self.count += size

        if self.count < self.train_rows:
            return
        if self.count == self.train_rows:
            return self._pin()
        if self.operator:
            self._operate()
        publishing.train_now(self.db, ASSET)

    def result(self) -> Result:
        with self.db.read() as tx:
            asset = assets.load(tx, ASSET)
            found = alarms.find(tx, asset)
            sensors = fleet.describe(tx, ASSET)["features"]
        if asset.model is None:
            raise InvalidError(
                f"No model was fitted. {asset.training_error or schedule.waiting_for(asset)}"
            )
        # An alarm that an operator ends still stood at the reading which they were looking at.
        stood = [
            (
                row.raised_time,
                LATEST
                if row.end_time is None
                else row.cleared_time - (row.cleared_time > row.end_time),
            )
            for row in found
            if row.kind in ("anomaly", "limit")
        ]
        views = [alarms.view(row, tx.now) for row in found]
        return Result(
            self.times,
            self.scores,
            spans.cover(stood, self.times),
            self.truth,
            views,
            sensors,
            self.labels,
            asset.model,
        )

    def _pin(self) -> None:
        span = {
            "from": format_time(int(self.times[0])),
            "to": format_time(int(self.times[self.count - 1])),
        }
        with self.db.write() as tx:
            number = baselines.request_model(tx, ASSET, Training.model_validate(span))
        publishing.train_now(self.db, ASSET)
        with self.db.read() as tx:
            baselines.is_answered(assets.load(tx, ASSET), number)

    def _operate(self) -> None:
        """Label, from the file's own label column, what has been seen of each alarm whose look is due."""
        assert self.truth is not None
        times = self.times[: self.count]
        with self.db.write("operator") as tx:
            asset = assets.load(tx, ASSET)
            for alarm in alarms.find(
                tx, asset, alarms.QUERY.selected_columns.id > self.newest_alarm
            ):
                self.newest_alarm = max(self.newest_alarm, alarm.id)
                if alarm.kind == "anomaly":
                    raised, start = times.searchsorted(
                        [alarm.raised_time, alarm.start_time]
                    ).tolist()
                    self.looks[alarm.id] = raised + 1 + FIRST_LOOK, start
            for alarm_id, (due, start) in list(self.looks.items()):
                if due > self.count:
                    continue
                ended = alarms.fetch(tx, alarm_id).end_time
                seen = slice(
                    start, self.count if ended is None else int(times.searchsorted(ended, "right"))
                )
                for first, last, fault in (
                    replay.runs(times[seen], self.truth[seen]) if seen.stop > start else ()
                ):
                    kind = "normal" if fault is None else "fault"
                    span = {"start": format_time(first), "end": format_time(last)}
                    labelling.create(
                        tx,
                        NewLabel.model_validate(
                            {"asset": ASSET, "kind": kind, "name": fault or None, **span}
                        ),
                    )
                    self.labels += 1
                del self.looks[alarm_id]
                if alarms.fetch(tx, alarm_id).end_time is None:
                    self.looks[alarm_id] = self.count + LATER_LOOKS, self.count
