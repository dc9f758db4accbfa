"""The stated limits. Input past one of them is refused before any work is done on it."""

import re

BODY_BYTES = 32 * 2**20  # after decompression
SMALL_BODY_BYTES = 2**20  # every route that does not take readings
HEADER_SECONDS = 20
BODY_SECONDS = 30
BYTES_IN_FLIGHT = 96 * 2**20
READINGS_A_REQUEST = 100_000
ASSETS_A_REQUEST = 10_000
CELLS_A_REQUEST = 10_000_000  # readings × the sensors of their asset
SENSORS_AN_ASSET = 1_000
UPLOAD_BYTES = 512 * 2**20
ALARMS_AN_ANSWER = 200
UNIT_LENGTH = 40
NAME_LENGTH = 200
NOTE_LENGTH = 2_000
PAGE_ITEMS = 10_000

_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def name_problem(name: object) -> str | None:
    """Why this cannot name an asset, sensor, fault or token; None if it can."""
    if not isinstance(name, str) or not name.strip():
        return "must be text that is not blank"
    if len(name) > NAME_LENGTH:
        return f"is longer than the limit of {NAME_LENGTH} characters"
    if _UNPRINTABLE.search(name):
        return "must not hold control characters"
    if name in (".", ".."):
        return "cannot be . or .., which no URL can reach"
    return None
