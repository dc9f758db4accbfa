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
GRACE_SECONDS = 2  # for a part that is under way at a shutdown


@dataclass
class Attempt:
    owed: list[str] = field(default_factory=list)  # the parts that have not been delivered
    error: DeliveryError | None = None
    begun: bool = False  # `owed` must be kept: some part has been delivered, or their order matters
    heard: bool = False  # some recipient has the whole message


def recipient(part: str) -> str:
    return part.partition("/")[0]


def attempt(
    destination: Any,
    message: Message,
    now: int,
    owed: Sequence[str] | None = None,
    held: Collection[str] = (),
    stopping: Callable[[], bool] = lambda: False,
) -> Attempt:
    """Sends the parts that are `owed`, or all. Recipients that are `held` wait for an earlier message."""
    parts = channels.parts(destination, message, now)
    deadline, result = time.monotonic() + DEADLINE_SECONDS, Attempt()
    failed: set[str] = set()
    for key in parts if owed is None else filter(parts.__contains__, owed):
        if recipient(key) in {*held, *failed} or stopping() or time.monotonic() > deadline:
            result.owed.append(key)
        elif error := _send(parts[key], deadline, stopping):
            failed.add(recipient(key))
            result.owed.append(key)
            result.error = error
    # Those that failed go last next time, so that a slow one cannot use up the others' time.
    result.owed.sort(key=lambda key: recipient(key) in failed)
    result.begun = len(result.owed) < len(parts) or len({*map(recipient, parts)}) > 1
    result.heard = bool({*map(recipient, parts)} - {*map(recipient, result.owed)})
    if result.error and result.heard:
        who = ", ".join(str(int(number) + 1) for number in sorted(failed))
        result.error = DeliveryError(
            f"Recipient {who} of its URL did not get a message. {result.error}"
        )
    return result


def _send(
    part: channels.Part, deadline: float, stopping: Callable[[], bool]
) -> DeliveryError | None:
    """A receiver that trickles its answer beats any socket's timeout, so its thread is left behind."""
    outcome: Future[DeliveryError | None] = Future()

    def run() -> None:
        try:
            part()
            outcome.set_result(None)
        except DeliveryError as error:
            outcome.set_result(error)
        except (
            Exception
        ) as error:  # Apprise alone has a hundred plug-ins, each with its own ways to fail
            cause = f"The receiver could not be reached ({type(error).__name__})."
            outcome.set_result(DeliveryError(cause))

    threading.Thread(target=run, name="delivery", daemon=True).start()
    deadline = min(deadline + 1, time.monotonic() + channels.TIMEOUT_SECONDS)
    while time.monotonic() < deadline:
        if stopping():
            deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        with suppress(TimeoutError):
            return outcome.result(0.2)
    return DeliveryError("The receiver did not answer in time.")
