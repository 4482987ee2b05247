"""From a place, as people name it, to its time zones. The names are those of the tz database."""

import re
import time
import unicodedata
from datetime import datetime
from importlib import resources
from zoneinfo import ZoneInfo

_COUNTRIES = {
    "uk": "GB",
    "usa": "US",
    "uae": "AE",
    "united kingdom": "GB",
    "england": "GB",
    "south korea": "KR",
}
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-])0?(\d{1,2})(?::00)?")


def zones_of(place: str) -> list[str]:
    """For a zone's name, a city in one, a country, or "UTC+2". Of a country's zones that keep one time, the first."""
    wanted, known = _plain(place), resources.files("tzdata").joinpath("zones").read_text().split()
    if offset := _OFFSET.fullmatch(wanted):  # these zones' signs are the other way round
        wanted = f"etc/gmt{'-' if offset[1] == '+' else '+'}{offset[2]}"
    countries = _COUNTRIES | {_plain(name): code for code, name in _table("iso3166.tab")}
    found = [row[2] for row in _table("zone.tab") if row[0] == countries.get(wanted)]
    found = found or [zone for zone in known if _plain(zone) == wanted]
    current = [row[2] for row in _table("zone.tab")]
    found = found or [zone for zone in (*current, *known) if _plain(zone.rpartition("/")[2]) == wanted]
    by_time: dict[object, str] = {}
    for zone in found:
        seasons = (datetime(time.gmtime().tm_year, month, 1, tzinfo=ZoneInfo(zone)) for month in (1, 7))
        by_time.setdefault(tuple(each.utcoffset() for each in seasons), zone)
    return list(by_time.values())


def _plain(name: str) -> str:
    letters = unicodedata.normalize("NFKD", name).encode("ascii", "ignore").decode()
    return " ".join(letters.lower().replace("_", " ").split())


def _table(name: str) -> list[list[str]]:
    lines = resources.files("tzdata.zoneinfo").joinpath(name).read_text("utf-8").splitlines()
    return [line.split("\t") for line in lines if not line.startswith("#")]
