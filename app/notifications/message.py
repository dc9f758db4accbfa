"""What a notification says."""

from dataclasses import dataclass, replace
from itertools import batched
from typing import Any

from faultwatch.app import numbers
from faultwatch.app.db.database import to_json

_KINDS = {
    "anomaly": "unusual behaviour",
    "limit": "a limit is crossed",
    "silent": "no readings",
    "stuck": "a sensor is stuck",
    "unfamiliar": "conditions that the baseline has not seen",
}
_EVENTS = {"raised": "Alarm", "worsened": "Worse", "cleared": "Cleared", "test": "Test"}
_LISTED = 20


@dataclass(frozen=True)
class Message:
    id: str
    event: str  # raised, worsened, cleared or test
    created: int
    alarms: list[dict[str, Any]]  # as GET /alarms gives them; several only for silence
    site: str

    def link(self, alarm: dict[str, Any]) -> str:
        return f"{self.site}/ui/alarms/{alarm['id']}" if alarm["id"] else self.site

    def split(self, most_bytes: int) -> list[Message]:
        """As messages whose alarms take about that much at most, each with an id of its own."""
        size = max(len(to_json(alarm)) + len(self.link(alarm)) for alarm in self.alarms)
        groups = batched(self.alarms, max(most_bytes // size, 1), strict=False)
        return [
            replace(self, id=f"{self.id}_{n}" if n else self.id, alarms=list(group))
            for n, group in enumerate(groups)
        ]

    @property
    def title(self) -> str:
        if len(self.alarms) > 1:
            what = "report again" if self.event == "cleared" else "have fallen silent"
            return f"{_EVENTS[self.event]}: {len(self.alarms)} assets {what}"
        return f"{_EVENTS[self.event]}: {headline(self.alarms[0])}"

    @property
    def text(self) -> str:
        if len(self.alarms) == 1:
            return f"{details(self.alarms[0])}\n{self.link(self.alarms[0])}"
        lines = [f"{alarm['asset']}: {self.link(alarm)}" for alarm in self.alarms[:_LISTED]]
        more = len(self.alarms) - _LISTED
        return "\n".join(lines + [f"and {more} more: {self.site}"] * (more > 0))


def headline(alarm: dict[str, Any]) -> str:
    names = ", ".join(sensor["name"] for sensor in alarm["sensors"][:3])
    return f"{alarm['asset']}: {_KINDS[alarm['kind']]}" + (f" ({names})" if names else "")


def details(alarm: dict[str, Any]) -> str:
    lines = [f"{alarm['asset']}, since {alarm['start'][:19].replace('T', ' ')} UTC."]
    for sensor in alarm["sensors"][:3]:
        line, observed, expected = sensor["name"], sensor["observed"], sensor["expected"]
        if observed is not None:
            line += f" reads {numbers.write(observed, expected)}"
        if expected is not None:
            against = "limit" if alarm["kind"] == "limit" else "expected"
            line += f", {against} {numbers.write(expected, observed)}"
        lines.append(line)
    if alarm.get("priority"):  # a message that an older release queued has none
        lines.append(
            f"Priority: {alarm['priority']}." + f" Area: {alarm['area']}." * bool(alarm["area"])
        )
    if alarm.get("trend") in ("worsening", "recovering"):
        lines.append(f"It is {alarm['trend']}.")
    if alarm["resembles"]:
        lines.append(f"It resembles the labelled fault: {alarm['resembles']}.")
    if like := alarm.get("resembled"):
        lines.append(f"{like['asset']} had that on {like['start'][:10]}.")
    if alarm["provisional"]:
        lines.append("Provisional: the model is still learning this asset.")
    return "\n".join(lines)
