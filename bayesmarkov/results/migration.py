"""The JSON contents of a format-1 file, rewritten as those of format 2."""

import datetime
import re
import zoneinfo
from typing import Any

from .zones import StoredZone, is_key, key_in_path


def from_format_1(contents: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept a time zone only as text, and no unit of a single time."""
    contents = _with_stored_times(contents)
    for group in contents["groups"].values():
        for note in group["variables"].values():
            if note.get("zone") is not None:
                note["zone"] = _zone(note["zone"])
    return contents


def _with_stored_times(value: Any) -> Any:
    match value:
        case {"timestamp": [str(text), key]}:
            # The text has the offset, which serves if the zone has no name.
            return {"timestamp": [text, ["zoneinfo", key] if key and is_key(key) else None, None]}
        case {"datetime": str(text)}:
            return {"datetime": [text, None]}
        case dict():
            return {key: _with_stored_times(item) for key, item in value.items()}
        case list():
            return [_with_stored_times(item) for item in value]
    return value


def _zone(text: str) -> StoredZone:
    """The zone that had this key, or else this `str`."""
    if text == "UTC":
        return ["timezone", 0.0, None]
    if text == "tzutc()":
        return ["tzutc"]
    if text == "tzlocal()":
        return ["tzlocal", None]
    if found := re.fullmatch(r"UTC([+-])(\d\d):(\d\d)(?::([\d.]+))?", text):
        seconds = 3600 * int(found[2]) + 60 * int(found[3]) + float(found[4] or 0)
        return ["timezone", -seconds if found[1] == "-" else seconds, None]
    if found := re.fullmatch(r"tzoffset\((?:None|['\"](.*)['\"]), (-?\d+)\)", text):
        return ["tzoffset", float(found[2]), found[1]]
    if found := re.fullmatch(r"pytz\.FixedOffset\((-?\d+)\)", text):
        return ["timezone", 60.0 * int(found[1]), None]
    if found := re.fullmatch(r"(tzfile|zoneinfo\.ZoneInfo\.from_file)\(.*?'(.*)'>?\)", text):
        return ["tzfile" if found[1] == "tzfile" else "zoneinfo", key_in_path(found[2])]
    # "CET" names both a zone with summer time and a fixed offset, and "IST" three offsets.
    options: list[StoredZone] = [["zoneinfo", text]] if is_key(text) else []
    if "/" not in text:
        options += [["timezone", seconds, text] for seconds in _offsets_called(text)]
    return ["either", text, options] if options else ["unknown", text]


def _offsets_called(abbreviation: str) -> list[float]:
    zones = map(zoneinfo.ZoneInfo, zoneinfo.available_timezones())
    days = (datetime.datetime(2025, month, 1, tzinfo=zone) for zone in zones for month in (1, 7))
    offsets = {day.utcoffset() for day in days if day.tzname() == abbreviation}
    return sorted(offset.total_seconds() for offset in offsets if offset is not None)
