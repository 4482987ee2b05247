"""Steps that assert."""

from typing import Annotated, Any

from msgspec import Meta

from harnessd.testing.kit import ExpectationFailed
from harnessd.testing.scenario.stage import Seconds, Stage, Step, UserStep, wanted_text


class _MessageCheck(UserStep, frozen=True, kw_only=True):
    regex: bool = False
    exact: bool = False
    buttons: Annotated[list[str] | None, Meta(description="List labels or callback data.")] = None
    kind: str | None = None

    def wanted(self) -> dict[str, Any]:
        return {"exact": self.exact, "buttons": self.buttons, "kind": self.kind, "timeout": self.timeout}


class Expect(_MessageCheck, frozen=True, kw_only=True):
    expect: str
    formatted: Annotated[dict[str, str], Meta(description='Write it like { bold = "Done" }.')] = {}

    def __post_init__(self) -> None:
        wanted_text(self.expect, self.regex)

    def run(self, stage: Stage) -> None:
        message = self.actor(stage).expect(wanted_text(self.expect, self.regex), **self.wanted())
        for entity_type, text in self.formatted.items():
            if text not in (found := message.formatted(entity_type)):
                raise ExpectationFailed(f"expected {text!r} to be {entity_type}, but that is only {found}")


class ExpectShown(_MessageCheck, frozen=True, kw_only=True):
    expect_shown: str
    count: Annotated[int, Meta(ge=0)] | None = None
    last: bool = False

    def __post_init__(self) -> None:
        wanted_text(self.expect_shown, self.regex)

    def run(self, stage: Stage) -> None:
        text = wanted_text(self.expect_shown, self.regex)
        self.actor(stage).expect_shown(text, count=self.count, last=self.last, **self.wanted())


class ExpectAnswer(UserStep, frozen=True, kw_only=True):
    expect_answer: str
    alert: bool | None = None

    def run(self, stage: Stage) -> None:
        answer = self.actor(stage).expect_answer(self.expect_answer, timeout=self.timeout)
        if self.alert not in (None, answer.show_alert):
            raise ExpectationFailed(f"the answer was {'an' if answer.show_alert else 'no'} alert")


class ExpectSilence(UserStep, frozen=True, kw_only=True):
    expect_silence: Seconds

    def run(self, stage: Stage) -> None:
        self.actor(stage).expect_silence(self.expect_silence)


class ExpectCall(Step, frozen=True, kw_only=True):
    expect_call: str
    params: dict[str, Any] | None = None
    status: int | None = None
    error: str | None = None
    timeout: Seconds | None = None

    def run(self, stage: Stage) -> None:
        # Unless told otherwise, a call that failed is not the one that was meant.
        status = 200 if self.status is None and self.error is None else self.status
        stage.telegram.expect_call(
            self.expect_call, params=self.params, status=status, error=self.error, timeout=self.timeout
        )
