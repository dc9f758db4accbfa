"""An alarm's life, as one state machine. Every change to these fields goes through `step`.

                 Worsened, WentLive, Recalled
                 ┌──────────────────────────┐
                 ▼                          │
    Raised ─► calling ── Acknowledged ─► acknowledged     Either may also be shelved,
                 │  ▲                       │             until ShelfExpired or Worsened.
               Ended └─ Raised            Ended
                 ▼                          ▼
              cleared ◄─────────────────────┘

Whoever was told that an alarm is raised is told when it ends.
"""

from dataclasses import dataclass, replace
from typing import Literal, assert_never

Message = Literal["raised", "worsened", "shelved", "cleared"]


@dataclass(frozen=True)
class Status:
    active: bool = False
    acknowledged_by: str | None = None
    shelved_until: int | None = None
    quiet: bool = True  # receivers have not been told of it since it last became active

    @property
    def calls(self) -> bool:
        """Whether it is waiting for someone to answer."""
        return self.active and not (self.quiet or self.acknowledged_by or self.shelved_until)


@dataclass(frozen=True)
class Raised:
    """It became active, for the first time or again. `quiet` is for imported history."""

    quiet: bool


@dataclass(frozen=True)
class WentLive:
    """A fault that began in imported history goes on in live readings."""


@dataclass(frozen=True)
class Worsened:
    quiet: bool


@dataclass(frozen=True)
class Ended:
    pass


@dataclass(frozen=True)
class Acknowledged:
    by: str


@dataclass(frozen=True)
class Recalled:
    """The answer that acknowledged it was undone. `by` had acknowledged it before that, if anyone."""

    by: str | None


@dataclass(frozen=True)
class Shelved:
    until: int


@dataclass(frozen=True)
class ShelfExpired:
    """Its time is up, or someone took it off."""


Event = Raised | WentLive | Worsened | Ended | Acknowledged | Recalled | Shelved | ShelfExpired


def step(status: Status, event: Event) -> tuple[Status, Message | None]:
    """The next status, and what receivers are to hear. An event that does not apply changes nothing."""
    announced = status.active and not status.quiet
    match event:
        case Raised() if status.active:
            return status, None
        case Raised(quiet):
            return _announce(replace(status, active=True, quiet=True), quiet)
        case WentLive() if status.active and status.quiet:
            return _announce(replace(status, acknowledged_by=None), quiet=False)
        case Worsened(quiet) if status.active:
            calling = replace(status, acknowledged_by=None, shelved_until=None)
            if announced:
                return calling, None if quiet and status.shelved_until is None else "worsened"
            return _announce(calling, quiet)
        case WentLive() | Worsened():
            return status, None
        case Ended():
            return replace(status, active=False), "cleared" if announced else None
        case Acknowledged(by):
            return replace(status, acknowledged_by=status.acknowledged_by or by), None
        case Recalled(by):
            return replace(status, acknowledged_by=by), None
        case Shelved(until):
            return replace(status, shelved_until=until), "shelved" if announced else None
        case ShelfExpired() if status.shelved_until is None:
            return status, None
        case ShelfExpired():
            return replace(status, shelved_until=None), "raised" if announced else None
        case _:
            assert_never(event)


def _announce(status: Status, quiet: bool) -> tuple[Status, Message | None]:
    """A shelved alarm is announced when its shelf expires."""
    silent = quiet or status.shelved_until is not None
    return replace(status, quiet=quiet), None if silent else "raised"
