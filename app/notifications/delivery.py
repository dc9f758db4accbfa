"""One attempt at a message: part by part, each recipient's in order, and within a deadline."""

import threading
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from faultwatch.app.notifications import channels
from faultwatch.app.notifications.channels import DeliveryError
from faultwatch.app.notifications.message import Message

# For all parts together. It is shorter than the courier's lease on the destination.
DEADLINE_SECONDS = 25
WAIT_SECONDS = 10  # for one part
KEPT_SECONDS = 3600  # a late outcome, for an attempt that may never come
GRACE_SECONDS = 2  # for a part that is under way at a shutdown


@dataclass
class Attempt:
    owed: list[str] = field(default_factory=list)  # the parts that have not been delivered
    error: DeliveryError | None = None
    begun: bool = False  # `owed` must be kept: some part has been delivered
    heard: bool = False  # some recipient has the whole message


def recipient(part: str) -> str:
    return part.partition("/")[0]


class Calls:
    """Calls to receivers, each on a thread of its own, since one that trickles its answer beats any
    socket's timeout. A call that outlasts its attempt goes on, and the next attempt takes its outcome."""

    def __init__(self, stopping: Callable[[], bool] = lambda: False) -> None:
        self.stopping = stopping
        # By destination, message and part: when each began, and how it ends.
        self._late: dict[tuple[int, str, str], tuple[float, Future[DeliveryError | None]]] = {}

    def make(
        self, key: tuple[int, str, str], part: channels.Part, deadline: float
    ) -> DeliveryError | None:
        now, slow = time.monotonic(), DeliveryError("The receiver did not answer in time.")
        for other, (began, outcome) in list(self._late.items()):
            if now - began > (KEPT_SECONDS if outcome.done() else channels.LONGEST_SECONDS):
                self._late.pop(other, None)
            elif (
                not outcome.done()
                and other[0] == key[0]
                and recipient(other[2]) == recipient(key[2])
            ):
                return slow  # it is still busy, and nobody else need wait for it again
        if late := self._late.pop(key, None):
            return late[1].result()
        outcome = Future()
        threading.Thread(target=_run, args=(part, outcome), name="delivery", daemon=True).start()
        deadline = min(deadline + 1, now + WAIT_SECONDS)
        while time.monotonic() < deadline:
            if self.stopping():
                deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
            with suppress(TimeoutError):
                return outcome.result(0.2)
        self._late[key] = now, outcome
        return slow


def _run(part: channels.Part, outcome: Future[DeliveryError | None]) -> None:
    try:
        part()
        outcome.set_result(None)
    except DeliveryError as error:
        outcome.set_result(error)
    except Exception as error:  # each of Apprise's plug-ins has its own ways to fail
        outcome.set_result(
            DeliveryError(f"The receiver could not be reached ({type(error).__name__}).")
        )


def attempt(
    calls: Calls,
    destination: Any,
    message: Message,
    now: int,
    owed: Sequence[str] | None = None,
    held: Collection[str] = (),
) -> Attempt:
    """Sends the parts that are `owed`, or all. Recipients that are `held` wait for an earlier message."""
    parts = channels.parts(destination, message, now)
    deadline, result = time.monotonic() + DEADLINE_SECONDS, Attempt()
    failed: set[str] = set()
    for key in parts if owed is None else filter(parts.__contains__, owed):
        if recipient(key) in {*held, *failed} or calls.stopping() or time.monotonic() > deadline:
            result.owed.append(key)
        elif error := calls.make((destination.id, message.id, key), parts[key], deadline):
            failed.add(recipient(key))
            result.owed.append(key)
            result.error = error
    # Those that failed go last next time, so that a slow one cannot use up the others' time.
    result.owed.sort(key=lambda key: recipient(key) in failed)
    result.begun = len(result.owed) < len(parts)
    result.heard = bool({*map(recipient, parts)} - {*map(recipient, result.owed)})
    if result.error and result.heard:
        who = ", ".join(str(int(number) + 1) for number in sorted(failed))
        result.error = DeliveryError(
            f"Recipient {who} of its URL did not get a message. {result.error}"
        )
    return result
