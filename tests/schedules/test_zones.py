import pytest

from harnessd.config.zone_names import zones_of


@pytest.mark.parametrize(
    ("place", "zones"),
    [
        (" new  york ", ["America/New_York"]),
        ("europe/berlin", ["Europe/Berlin"]),
        ("Germany", ["Europe/Berlin"]),
        ("UK", ["Europe/London"]),
        ("Zürich", ["Europe/Zurich"]),
        ("Spain", ["Europe/Madrid", "Atlantic/Canary"]),
        ("UTC+02:00", ["Etc/GMT-2"]),
        ("utc", ["UTC"]),
        ("東京", []),
        ("../../etc/passwd", []),
    ],
)
def test_a_place_gives_its_zones(place, zones):
    assert zones_of(place) == zones


def test_a_reported_zone_follows_its_person_until_they_choose_one(rig, who):
    def shown(text="/timezone", **more):
        return rig.call("Say", text=text, participant=who, **more)["entries"][-1]

    assert "do not know" in shown(time_zone="Nowhere/At_All")["text"]
    assert "Asia/Tokyo" in shown(time_zone="Asia/Tokyo")["text"]
    assert "Europe/Rome" in shown(time_zone="Europe/Rome")["text"]
    assert "Europe/Rome" in shown(time_zone="UTC")["text"]
    _, (canary,) = shown("/timezone Spain")["buttons"]
    rig.call("Press", data=canary["data"], participant=who)
    assert "Atlantic/Canary" in shown(time_zone="Europe/Rome")["text"]
    rig.finished(rig.say("Hello", who))
    system = rig.model.requests[-1].system
    assert "time zone is Atlantic/Canary" in system and f"directory is {rig.directory}" in system
