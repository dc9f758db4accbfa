"""Files that arrive in parts, and are read and loaded in the background while a browser watches.

An upload lives in a temporary file of this process, until it is deleted or left alone for an hour.
"""

import logging
import queue
import secrets
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from faultwatch.app import limits
from faultwatch.app.actions import baselines, configuration, sensors
from faultwatch.app.assets import records as assets
from faultwatch.app.assets import types
from faultwatch.app.errors import (
    ConflictError,
    FaultwatchError,
    InvalidError,
    NotFoundError,
    TooLargeError,
    UnavailableError,
)
from faultwatch.app.ingest.batch import Batch, Outcome
from faultwatch.app.runtime import Runtime
from faultwatch.app.schemas import HowToRead, SensorChange, SettingsChange, WhereToLoad

if TYPE_CHECKING:
    from faultwatch.app.inputs.files import File, Table

log = logging.getLogger(__name__)

MOST_AT_ONCE, IDLE_SECONDS, RETRY_SECONDS = 8, 3600, 60
PART_CELLS, SAMPLE_READINGS = 50_000, 5


@dataclass
class Upload:
    id: str
    path: Path
    state: str = "receiving"
    bytes: int = 0
    problem: str | None = None
    columns: list[str] = field(default_factory=list)
    summary: dict[str, Any] | None = None
    assets: list[str] = field(default_factory=list)
    stored: int = 0
    rejected: int = 0
    cure: str | None = None  # the option that the problem is about
    how: HowToRead = field(default_factory=HowToRead)
    file: File | None = None  # while it is being read
    touched: float = field(default_factory=time.monotonic)
    dropped: bool = False

    @property
    def busy(self) -> bool:
        return self.state in ("reading", "loading")

    def view(self) -> dict[str, Any]:
        done = self.file.line if self.state == "reading" and self.file else self.stored
        return vars(self) | {"done": done, "field": self.cure}


class Uploads:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._known: dict[str, Upload] = {}
        self._lock = threading.RLock()
        self._folder: tempfile.TemporaryDirectory[str] | None = None

    def start(self) -> None:
        """The folder is made when it is first needed."""

    def stop(self) -> None:
        for key in list(self._known):
            self.delete(key)
        if self._folder:
            self._folder.cleanup()

    def create(self) -> Upload:
        with self._lock:
            resting = sorted(
                (u for u in self._known.values() if not u.busy), key=lambda u: u.touched
            )
            for upload in resting:
                full = len(self._known) >= MOST_AT_ONCE
                if full or time.monotonic() - upload.touched > IDLE_SECONDS:
                    self.delete(upload.id)
            if len(self._known) >= MOST_AT_ONCE:
                raise UnavailableError("Too many files are being loaded. Try again shortly.")
            self._folder = self._folder or tempfile.TemporaryDirectory(prefix="faultwatch-")
            key = secrets.token_hex(16)
            upload = self._known[key] = Upload(key, Path(self._folder.name, key))
            upload.path.touch()
        return upload

    def get(self, key: str) -> Upload:
        if (upload := self._known.get(key)) is None:
            raise NotFoundError("This upload is gone, perhaps with a restart. Send the file again.")
        upload.touched = time.monotonic()
        return upload

    def append(self, key: str, offset: int, data: bytes) -> Upload:
        """A part may be sent again."""
        with self._lock:
            upload = self.get(key)
            if upload.state != "receiving" or offset > upload.bytes:
                raise ConflictError(f"This upload has {upload.bytes} bytes, and is {upload.state}.")
            if offset + len(data) > limits.UPLOAD_BYTES:
                raise TooLargeError(
                    f"The limit for a file is {limits.UPLOAD_BYTES // 2**20} MiB. Split it, or gzip it."
                )
            with upload.path.open("r+b") as file:
                file.seek(offset)
                file.write(data)
            upload.bytes = max(upload.bytes, offset + len(data))
        return upload

    def read(self, key: str, how: HowToRead) -> Upload:
        with self._lock:
            if (upload := self.get(key)).busy:
                raise ConflictError(f"It is still {upload.state}. Wait for that to end.")
            upload.how, upload.summary = how, None
            return self._begin(upload, "reading", lambda file: _summarise(upload, file))

    def load(self, key: str, where: WhereToLoad, actor: str) -> Upload:
        with self._lock:
            if (upload := self.get(key)).summary is None or upload.busy:
                raise ConflictError("Only a file that has been read can be loaded.")
            if (where.asset is None) == (upload.how.asset_column is None):
                raise InvalidError(
                    "Name the asset, or else the column that names the machines.", "asset"
                )
            if where.type:
                with self._runtime.db.read() as tx:
                    types.load(tx, where.type, missing=InvalidError)
            upload.stored, upload.rejected, upload.assets = 0, 0, []
            return self._begin(
                upload, "loading", lambda file: self._load(upload, file, where, actor)
            )

    def delete(self, key: str) -> None:
        """A load that is under way stops, and keeps what it has stored."""
        with self._lock:
            upload = self.get(key)
            upload.dropped = True
            del self._known[key]
            upload.path.unlink()

    def _begin(self, upload: Upload, state: str, work: Callable[[File], None]) -> Upload:
        from faultwatch.app.inputs.files import FileOptions, open_file  # slow to import

        given = upload.how.model_dump(exclude_none=True)
        options = FileOptions(**given, max_sensors=limits.SENSORS_AN_ASSET)
        succeeded, failed = ("read", "unreadable") if state == "reading" else ("loaded", "failed")

        def run() -> None:
            try:
                with open_file(upload.path, options) as upload.file:
                    upload.columns = upload.file.header.names
                    work(upload.file)
            except FaultwatchError as error:
                upload.problem, upload.cure = str(error), error.field
            except Exception:
                log.exception("An upload failed")
                upload.problem = "Faultwatch itself has failed. Its log has the details."
            upload.file, upload.state = None, failed if upload.problem else succeeded

        upload.state, upload.problem, upload.cure = state, None, None
        threading.Thread(target=run, name="upload", daemon=True).start()
        return upload

    def _load(self, upload: Upload, file: File, where: WhereToLoad, actor: str) -> None:
        for name in file.machines or [where.asset or ""]:
            with file.table(name) as table:
                with self._runtime.db.write(actor) as tx:
                    if where.type:
                        configuration.configure(tx, name, SettingsChange(type=where.type))
                    if where.asset:
                        baselines.await_choice(tx, name)
                upload.assets.append(name)
                self._store(upload, table, name)
                with self._runtime.db.write(actor) as tx:
                    for sensor in assets.load(tx, name).sensors:
                        unit = table.units.get(sensor.name, "")
                        if sensor.unit is None and 0 < len(unit) <= limits.UNIT_LENGTH:
                            sensors.change(
                                tx, name, sensor.name, SensorChange.model_construct(unit=unit)
                            )

    def _store(self, upload: Upload, table: Table, name: str) -> None:
        for part in table.chunks(max(PART_CELLS // len(table.sensors), 1)):
            if upload.dropped:
                raise ConflictError("It was cancelled.")
            batch = Batch(size := len(part.times), history=True)
            batch.add([name] * size, tuple(table.sensors), part.times, part.values, np.arange(size))
            rejected = self._write(batch).rejected
            if len(rejected) == size and not upload.stored:
                raise InvalidError(f"No reading was stored. {next(iter(rejected.values()))}")
            upload.stored += size - len(rejected)
            upload.rejected += len(rejected)

    def _write(self, batch: Batch) -> Outcome:
        """Through the same queue as live readings. What is refused as too busy is sent again."""
        answers: queue.SimpleQueue[Outcome | Exception] = queue.SimpleQueue()
        deadline = time.monotonic() + RETRY_SECONDS
        while True:
            try:
                self._runtime.writer.submit(batch, "csv", answers.put)
                if isinstance(answer := answers.get(), Exception):
                    raise answer
                return answer
            except UnavailableError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(1)


def _summarise(upload: Upload, file: File) -> None:
    found: dict[str, Any] = {}
    for name in file.machines or [""]:
        with file.table(name) as table:
            if not found:
                first = next(table.chunks(SAMPLE_READINGS))
                values = np.where(np.isnan(first.values), np.array(None), first.values).tolist()
                found = {"machines": file.machines, "sensors": table.sensors, "notes": table.notes}
                found |= {"sample": list(zip(first.times.tolist(), values, strict=True))}
                found |= {"first": table.first, "last": table.last, "problems": []}
            for key in ("rows", "readings", "lost"):
                found[key] = found.get(key, 0) + getattr(table, key)
            found["first"], found["last"] = (
                min(found["first"], table.first),
                max(found["last"], table.last),
            )
            found["problems"] = [*found["problems"], *table.problems][:10]
    upload.summary = found
