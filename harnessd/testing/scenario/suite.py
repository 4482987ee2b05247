"""The scenarios that ship with harnessd. Each runs on a temporary harness of its own."""

from pathlib import Path

from harnessd.testing.harness import TemporaryHarness
from harnessd.testing.kit import FakeTelegram
from harnessd.testing.scenario import runner, script

_FOLDER = Path(__file__).with_name("shipped")


def names() -> list[str]:
    return sorted(path.stem for path in _FOLDER.glob("*.toml"))


def load(name: str) -> script.Scenario[script.Settings]:
    return script.load(_FOLDER / f"{name}.toml", script.Settings)


def run(name: str, *, throttle: bool = False) -> runner.Outcome:
    with TemporaryHarness() as harness:
        harness.configure(telegram_fake={"throttle": throttle})
        harness.start("telegram-fake")
        return runner.run_on(FakeTelegram(harness.fake.path), load(name))
