"""Generated lives of one machine, checked against a plain model of which alarms must be active.

FAULTWATCH_SEQUENCES sets how many are tried, and FAULTWATCH_SEED which.
"""

import os
import shutil
import tempfile
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from faultwatch.app.actions import baselines, labelling, maintenance, rollback, sensors
from faultwatch.app.alarms import decisions
from faultwatch.app.alarms import records as alarms
from faultwatch.app.assets import records as assets
from faultwatch.app.db.database import Database
from faultwatch.app.db.schema import migrate
from faultwatch.app.ingest.batch import Batch
from faultwatch.app.ingest.pipeline import Ingest
from faultwatch.app.schemas import NewChange, NewLabel, NewSensor, Training
from faultwatch.app.times import SECOND
from faultwatch.app.training.publishing import train_now
from tests.plant import START

SENSORS = ("a", "b", "c", "d")
# In standard deviations. Each is far outside whatever the earlier ones may have taught.
SHIFTS = (12, -40, 150)
STEP = 80
PICK = st.integers(0, 11)


@dataclass(eq=False)
class Fault:
    sensor: str
    shift: float
    start: int
    watched: bool


@dataclass(eq=False)
class Record:
    """Something that a person did. While it stands, the faults that it `covers` may be quiet."""

    undo: object
    covers: list = field(default_factory=list)


class Machine(RuleBasedStateMachine):
    template: Path

    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory()
        shutil.copy(self.template, path := Path(self.folder.name, "plant.db"))
        self.db = Database(str(path), lambda: (START + 10**6) * SECOND, durable=False)
        self.ingest, self.time, self.sensors = Ingest(self.db), START, list(SENSORS)
        self.faults, self.past, self.broken, self.ignored = {}, [], {}, set()
        self.records, self.baselines, self.retired = [], [], set()
        self.relearnt = False  # health itself may have been redefined

    def teardown(self):
        self.db.close()
        self.folder.cleanup()

    def do(self, action, *arguments):
        with self.db.write("operator") as tx:
            result = action(tx, *arguments)
        train_now(self.db, "pump")
        return result

    def run(self, count=STEP, late=False):
        values = self.random.normal(size=(count, len(self.sensors))) + 100
        for column, name in enumerate(self.sensors):
            values[:, column] += self.faults[name].shift if name in self.faults else 0
            values[:, column] = self.broken.get(name, values[:, column])
        times, self.time = (self.time + np.arange(count)) * SECOND, self.time + count
        parts = np.array_split(np.arange(count), 4)
        for rows in [parts[1], parts[0], *parts[2:]] if late else [np.arange(count)]:
            batch = Batch(len(rows))
            batch.add(
                ["pump"] * len(rows),
                tuple(self.sensors),
                times[rows],
                values[rows],
                np.arange(len(rows)),
            )
            self.ingest(batch)
        train_now(self.db, "pump")

    def active(self, kind):
        with self.db.read() as tx:
            found = alarms.find(tx, assets.load(tx, "pump"), alarms.ACTIVE)
        return [row for row in found if row.kind == kind]

    def alarm_of(self, name):
        named = (row for row in self.active("anomaly") if name in blamed(row))
        return next(named, None)

    def label(self, covers, **label):
        answer = self.do(labelling.create, NewLabel(**label))
        self.records.append(Record(lambda: self.do(labelling.delete, answer["id"]), covers))

    @initialize(learning=st.booleans(), noise=st.integers(0, 999))
    def start(self, learning, noise):
        self.random = np.random.default_rng(noise)
        self.run(400)
        if not learning:
            self.do(baselines.request_model, "pump", Training(to=float(self.time)))

    @rule(late=st.booleans())
    def runs(self, late):
        self.run(late=late)

    @rule(pick=PICK, late=st.booleans())
    def fault_begins(self, pick, late):
        name = self.sensors[pick % len(self.sensors)]
        earlier = sum(fault.sensor == name for fault in self.past)
        if earlier < len(SHIFTS) and name not in self.faults:
            self.faults[name] = Fault(
                name, SHIFTS[earlier], self.time, name != "new" or self.new_is_watched
            )
            self.past.append(self.faults[name])
            self.run(late=late)

    @precondition(lambda self: self.faults)
    @rule(pick=PICK)
    def fault_ends(self, pick):
        del self.faults[sorted(self.faults)[pick % len(self.faults)]]
        self.run(2 * STEP)

    @rule(pick=PICK, value=st.sampled_from([np.nan, -9999.0, 100.25]))
    def instrument_breaks_or_recovers(self, pick, value):
        name = SENSORS[pick % 2]
        self.ignored.discard(name)
        if self.broken.pop(name, None) is None:
            self.broken[name] = value
        self.run(2 * STEP)

    @precondition(lambda self: self.faults)
    @rule(pick=PICK, kind=st.sampled_from(["normal", "normal", "fault", "ignore", "acknowledge"]))
    def anomaly_is_answered(self, pick, kind):
        if alarm := self.alarm_of(sorted(self.faults)[pick % len(self.faults)]):
            own = [fault for name, fault in self.faults.items() if name in blamed(alarm)]
            if kind == "acknowledge":
                return self.do(decisions.acknowledge, alarm.id) and None
            self.label(own if kind == "normal" else [], alarm=alarm.id, kind=kind)
            self.run()
            if kind == "normal" and not alarm.label and not self.relearnt and len(self.past) == 1:
                assert not self.alarm_of(own[0].sensor)

    @precondition(lambda self: self.broken)
    @rule(kind=st.sampled_from(["silent", "stuck"]))
    def instrument_is_ignored(self, kind):
        for alarm in self.active(kind):
            self.label([], alarm=alarm.id, kind="ignore")
            self.ignored |= {sensor["name"] for sensor in alarm.sensors}
            self.run()
            assert not self.active(kind)

    @rule(ago=st.sampled_from([0, 30, 200]))
    def maintenance_is_recorded(self, ago):
        time = max(self.time - ago, START + 300)
        change = self.do(maintenance.add_change, "pump", NewChange(time=float(time)), 0)
        covers = [fault for fault in self.past if fault.start <= time + 20]
        self.records.append(
            Record(lambda: self.do(maintenance.delete_change, "pump", change["id"]), covers)
        )
        self.relearnt = True
        self.run()

    @rule()
    def everything_is_pinned(self):
        with self.db.read() as tx:
            self.baselines.append((assets.load(tx, "pump").model, list(self.past)))
        self.do(baselines.request_model, "pump", Training(to=float(self.time)))
        self.relearnt = True
        self.run()

    @precondition(lambda self: self.baselines)
    @rule()
    def pin_is_rolled_back(self):
        self.do(rollback.activate, "pump", self.baselines.pop()[0])
        self.do(baselines.request_model, "pump", Training())
        self.run()

    @precondition(lambda self: self.records)
    @rule(pick=PICK)
    def record_is_undone(self, pick):
        self.records.pop(pick % len(self.records)).undo()
        self.run()

    @rule(pick=PICK)
    def sensor_is_retired_or_brought_back(self, pick):
        name = SENSORS[2 + pick % 2]
        self.retired ^= {name}
        if name in self.retired:
            self.do(sensors.retire, "pump", name)
        else:
            self.do(sensors.add, "pump", NewSensor(name=name))
        self.run()

    @precondition(lambda self: len(self.sensors) == len(SENSORS))
    @rule()
    def sensor_is_added(self):
        # It learns nothing while the machine is in alarm, or in a state that is later undone.
        self.new_is_watched = not (self.faults or self.relearnt)
        self.sensors.append("new")
        self.run()
        self.run()

    @rule()
    def service_restarts(self):
        self.ingest = Ingest(self.db)

    @invariant()
    def every_fault_that_nobody_has_excused_is_an_alarm(self):
        covered = [f for record in self.records for f in record.covers]
        covered += [f for _, faults in self.baselines for f in faults]
        for name, fault in self.faults.items():
            if fault not in covered and fault.watched and name not in {*self.broken, *self.retired}:
                assert self.alarm_of(name), f"no alarm names {name}"

    @invariant()
    def every_broken_instrument_is_reported_once(self):
        for kind in ("silent", "stuck"):
            listed = [sensor["name"] for row in self.active(kind) for sensor in row.sensors]
            broken = {
                n for n, value in self.broken.items() if np.isnan(value) == (kind == "silent")
            }
            assert broken - self.ignored <= set(listed) <= broken and len(self.active(kind)) <= 1

    @invariant()
    def a_healthy_machine_is_quiet(self):
        if not (self.faults or self.broken or self.relearnt):
            assert self.active("anomaly") == []


def blamed(alarm):
    return {
        sensor["name"]
        for sensor in alarm.sensors
        if sensor is alarm.sensors[0] or sensor["share"] > 0.02
    }


@pytest.mark.parametrize("number", range(2))
def test_no_sequence_of_ordinary_events_hides_a_fault(tmp_path, number):
    Machine.template = tmp_path / "empty.db"
    with closing(Database(str(Machine.template))) as db:
        migrate(db)
    chosen = settings(
        max_examples=int(os.environ.get("FAULTWATCH_SEQUENCES", 20)) // 2,
        stateful_step_count=10,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # shrinking would take minutes, and the steps are few
        suppress_health_check=list(HealthCheck),
    )
    factory = seed(2 * int(os.environ.get("FAULTWATCH_SEED", 0)) + number)(lambda: Machine())
    run_state_machine_as_test(factory, settings=chosen)
