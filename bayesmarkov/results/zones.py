"""Time zones as JSON: a kind, and then a name in the tz database or an offset in seconds."""

import datetime
import os
import re
import warnings
import zoneinfo
from collections.abc import Iterator
from typing import Any

import pandas as pd
from dateutil import tz

type StoredZone = list[Any]

_KEY = re.compile(r"[\w+-]+(/[\w+-]+){0,3}", re.ASCII)  # it cannot lead out of the database


def zone_to_json(zone: datetime.tzinfo | None) -> StoredZone | None:
    if zone is None:
        return None
    if isinstance(zone, tz.tzlocal):
        return ["tzlocal", _local_zone()]
    if isinstance(zone, tz.tzutc):
        return ["tzutc"]
    if isinstance(zone, tz.tzfile):
        for key in _likely_keys(zone._filename):
            if is_key(key) and tz.gettz(key) == zone:
                return ["tzfile", key]
    elif is_key(name := getattr(zone, "key", None) or getattr(zone, "zone", "")):  # pytz has .zone
        return ["zoneinfo", name]
    elif not isinstance(zone, tz.tzrange) and (offset := zone.utcoffset(None)) is not None:
        kind = "tzoffset" if isinstance(zone, tz.tzoffset) else "timezone"
        named = repr(zone) != repr(datetime.timezone(offset))
        return [kind, offset.total_seconds(), zone.tzname(None) if named else None]
    raise ValueError(
        f"the time zone {zone!r} is neither a fixed offset nor in the tz database (convert the "
        "times with tz_convert)"
    )


def _likely_keys(filename: str) -> Iterator[str]:
    yield key_in_path(filename)
    yield key_in_path(os.path.realpath(filename))  # /etc/localtime is a link
    yield from sorted(zoneinfo.available_timezones() - {"localtime"})  # or else a copy


def _local_zone() -> StoredZone | None:
    """What "local" means here, since it means something else on another machine."""
    found, now = tz.gettz(), datetime.datetime.now().astimezone()
    if not isinstance(found, tz.tzfile) and not tz.tzlocal()._hasdst:
        return zone_to_json(now.tzinfo)
    if not isinstance(found, tz.tzfile):
        raise ValueError("the local time zone has no name (convert the times with tz_convert)")
    return zone_to_json(found)


def key_in_path(path: str) -> str:
    return re.sub(r"[\\/]+", "/", path).rpartition("zoneinfo/")[2]


def is_key(name: str) -> bool:
    """Whether the tz database has a zone of this name."""
    try:
        return bool(_KEY.fullmatch(name) and zoneinfo.ZoneInfo(name))
    except KeyError, OSError, ValueError:
        return False


def zone_from_json(stored: StoredZone, times: pd.DatetimeIndex | None = None) -> datetime.tzinfo:
    """The inverse of `zone_to_json`. The `times` decide where an old file allows several zones.

    Text from a file never reaches pandas as a zone, since pandas would open "dateutil/<path>".
    """
    match stored:
        case ["zoneinfo", str(key)] if is_key(key):
            return zoneinfo.ZoneInfo(key)
        case ["tzfile", str(key)] if is_key(key):
            return tz.gettz(key)
        case ["zoneinfo" | "tzfile" | "unknown", str(name)]:
            warnings.warn(
                f"The saved time zone {name!r} cannot be identified, so its times are in UTC. "
                "They are the same instants, but their dates and hours may differ.",
                stacklevel=2,
            )
            return datetime.UTC
        case ["timezone", float(seconds), None]:
            return datetime.timezone(datetime.timedelta(seconds=seconds))
        case ["timezone", float(seconds), str(name)]:
            return datetime.timezone(datetime.timedelta(seconds=seconds), name)
        case ["tzoffset", float(seconds), str() | None as name] if abs(seconds) < 86_400:
            return tz.tzoffset(name, seconds)
        case ["tzutc"]:
            return tz.UTC
        case ["tzlocal", meant]:
            return tz.tzlocal() if meant is None or _is_local(meant) else zone_from_json(meant)
        case ["either", str(name), list(options)] if times is not None:
            return _best_fitting(name, [zone_from_json(option) for option in options], times)
    raise ValueError(f"{stored!r} is not a time zone")


def _is_local(stored: StoredZone) -> bool:
    try:
        return _local_zone() == stored
    except ValueError:
        return False


def _best_fitting(
    name: str, zones: list[datetime.tzinfo], times: pd.DatetimeIndex
) -> datetime.tzinfo:
    """The zone in which the times are all midnight, or keep to clearly the fewest times of day."""
    walls = [times.dropna().tz_convert(zone).tz_localize(None) for zone in zones]
    if all(wall.equals(walls[0]) for wall in walls):
        return zones[0]
    hours = [(wall - wall.normalize()).unique() for wall in walls]
    spreads = [0 if each.max() == pd.Timedelta(0) else len(each) for each in hours]
    least, second = sorted(spreads)[:2]
    if least < second and least <= 0.75 * second:
        return zones[spreads.index(least)]
    if not is_key(name):
        return zone_from_json(["unknown", name])
    warnings.warn(
        f"The saved time zone {name!r} is taken to have summer time. If it was a fixed offset, "
        "the times are the same instants, but those in summer read an hour late.",
        stacklevel=2,
    )
    return zoneinfo.ZoneInfo(name)
