"""Many people, each in a chat of their own, whose replies all stream at once."""

from contextlib import suppress

from harnessd.testing.kit import ExpectationFailed
from harnessd.testing.scenario.conductor_stage import ConductorStage
from harnessd.testing.scenario.suite import Settings

_FIRST_USER = 5000
_WORDS = " ".join(f"word{number}" for number in range(100))


class Crowd:
    def __init__(self, size: int) -> None:
        self._users = range(_FIRST_USER, _FIRST_USER + size)
        reply = {"text": "For {{prompt}}: {{hold}}**" + _WORDS + "** {{prompt}}", "chunk_delay": 0.03}
        self.settings = Settings(
            on=[{"reply": [reply]}],
            config={"telegram": {"users": list(self._users)}, "turn": {"max_concurrent": size}},
        )

    def talk(self, stage: ConductorStage) -> dict[int, list[str]]:
        """What the bot has left in each chat that does not end up with its own reply, once and whole."""
        stage.telegram.timeout = 60
        for user in self._users:
            stage.user(user).send(str(user))
        for user in self._users:
            stage.user(user).expect(f"For {user}: ▌")
        stage.model.release()
        shown = {user: _settled(stage, user) for user in self._users}
        return {user: texts for user, texts in shown.items() if texts != [f"For {user}: {_WORDS} {user}"]}


def _settled(stage: ConductorStage, user: int) -> list[str]:
    with suppress(ExpectationFailed):
        stage.user(user).expect_shown("▌", count=0)
    return [message.text for message in stage.user(user).messages() if message.from_bot]
