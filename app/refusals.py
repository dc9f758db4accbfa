"""What this process has turned away, and why it cannot reach the broker: for the dashboard and metrics."""

import threading
from dataclasses import dataclass, replace

from faultwatch.app import metrics
from faultwatch.app.times import SECOND, Clock

REASONS = {
    "token": "No valid token",
    "forbidden": "Not allowed for this token",
    "invalid": "Cannot be read or stored",
    "too_large": "Too large",
    "busy": "Told to try again",
    "waited": "Waited at the broker, with no time of its own",
}
RECENT = 600 * SECOND


@dataclass(frozen=True)
class Refusal:
    sender: str  # a token's name, "MQTT", or "unknown": so their number is bounded
    reason: str
    count: int  # of readings, or of requests and messages that were refused whole
    last: int
    detail: str  # of the last


class Refusals:
    def __init__(self, clock: Clock) -> None:
        self.broker_trouble: str | None = None
        self._clock = clock
        self._found: dict[tuple[str, str], Refusal] = {}
        self._lock = threading.Lock()

    def note(self, sender: str, reason: str, detail: str, count: int = 1) -> None:
        metrics.TURNED_AWAY.labels(sender, reason).inc(count)
        printable = detail[:300].encode(errors="replace").decode()
        new = Refusal(sender, reason, count, self._clock(), printable)
        with self._lock:
            known = self._found.pop((sender, reason), None)
            self._found[sender, reason] = replace(new, count=count + (known.count if known else 0))

    def listing(self) -> list[Refusal]:
        """Newest first."""
        with self._lock:
            return list(reversed(self._found.values()))

    def troubles(self) -> int:
        """How many kinds of trouble there have been in the last ten minutes."""
        since = self._clock() - RECENT
        return sum(found.last > since for found in self.listing()) + bool(self.broker_trouble)
