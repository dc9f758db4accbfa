"""How a number is written for people. static/numbers.js does the same in the browser."""

import math


def write(value: float | None, beside: float | None = None, digits: int = 4) -> str:
    """With every whole digit, and with enough decimals to tell it from the number `beside` it."""
    if value is None:
        return "–"
    if not value:
        return "0"
    if beside is not None and beside != value:
        apart = math.log10(abs(value)) - math.log10(abs(value / 2 - beside / 2) * 2 + 5e-324)
        digits = min(max(digits, math.ceil(max(apart, 0)) + 1), 16)
    if 1e-5 <= abs(value) < 1e15:
        decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
        text = f"{value:,.{decimals}f}"
        text = text.rstrip("0").rstrip(".") if decimals else text
    else:
        text = f"{value:.{digits}g}"
    return text.replace("-", "−")
