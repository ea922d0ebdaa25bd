"""Rates, durations, sizes and shares as people write them."""

import math
import re

_QUANTITY = re.compile(r"\s*(\d+\.?\d*(?:e[-+]?\d+)?|\.\d+)\s*([^\d\s.,].*?)?\s*", re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"^(\s*0(?=,)|\s*\d+(?!,\d{3}(?!\d))),(?=\d)")  # 1,500 may be thousands
_PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9}
_RATES = {
    prefix + unit: scale
    for prefix, scale in _PREFIXES.items()
    for unit in ("bit", "bits", "bit/s", "bits/s", "bit/sec", "bits/sec", "bps", "b/s")
}
_SIZES = {prefix + "b": scale for prefix, scale in _PREFIXES.items()} | {
    "": 1.0,
    "bytes": 1.0,
    "kib": 2.0**10,
    "mib": 2.0**20,
    "gib": 2.0**30,
}
_DURATIONS = {
    unit: scale
    for scale, units in (
        (1e-6, ("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s")),
        (1e-3, ("ms", "msec", "millisecond", "milliseconds")),
        (1.0, ("s", "sec", "secs", "second", "seconds")),
        (60.0, ("min", "mins", "minute", "minutes")),
        (3600.0, ("h", "hr", "hour", "hours")),
    )
    for unit in units
}


def _parse(value: object, units: dict[str, float], expected: str) -> float:
    match = _QUANTITY.fullmatch(_DECIMAL_COMMA.sub(r"\1.", str(value)))
    if match:
        number, unit = float(match[1]), (match[2] or "").lower()
        if number == 0 and not unit:
            return 0.0
        if unit in units and math.isfinite(number * units[unit]):
            return number * units[unit]
    raise ValueError(f"{value!r} is not {expected}")


def parse_rate(value: object) -> float:
    """Bits per second. A bare number is refused: Mininet means Mbit/s by it, and tc bit/s."""
    if re.search(r"B(ps|/[sS])", str(value)):
        raise ValueError(f"{value!r} reads as bytes per second; give bits, such as '20Mbit'")
    return _parse(value, _RATES, "a rate with its unit, such as '20Mbit' or '500 kbps'")


def parse_duration(value: object) -> float:
    """Seconds. A bare number is seconds too."""
    return _parse(value, _DURATIONS | {"": 1.0}, "a duration such as '30s', '250ms' or '2min'")


def parse_delay(value: object) -> float:
    """Seconds. A bare number is refused: Mininet means microseconds by it, and people ms."""
    return _parse(value, _DURATIONS, "a delay with its unit, such as '10ms'")


def parse_size(value: object) -> int:
    """Bytes."""
    return round(_parse(value, _SIZES, "a size such as '500kB' or '20MB'"))


def parse_percent(value: object) -> float:
    """Percent, from 0 to 100. A bare number is percent too, as in Mininet."""
    percent = _parse(value, {"": 1.0, "%": 1.0}, "a percentage such as '0.5%'")
    if percent > 100:
        raise ValueError(f"{value!r} is more than 100%")
    return percent
