"""How a check is asked for its verdict, and how that is read from whatever the model writes."""

import re

ASK = 'End with one line: "VERDICT: PASS", or "VERDICT: FAIL" after saying what is wrong.'
REMINDER = f"You gave no verdict. {ASK}"

_NAMED = r"VERDICT\W{1,8}(?:is\W{1,8})?(PASS|FAIL)"
_OWN_LINE = re.compile(rf"^[^\w\n]{{0,8}}(?:final )?{_NAMED}", re.IGNORECASE | re.MULTILINE)
_IN_PASSING = re.compile(_NAMED, re.IGNORECASE)
# Not a count, as in "PASSED: 3", nor the start of a sentence.
_BARE = re.compile(r"\W{0,8}(PASS|FAIL)(?:ED)?\b(?! \w|\W{0,8}\d)")


def passed(answer: str) -> bool | None:
    """None if there is no verdict. Where the answer can be read both ways, it has failed."""
    if verdicts := _OWN_LINE.findall(answer):
        return str(verdicts[-1]).upper() == "PASS"
    if verdicts := _IN_PASSING.findall(answer):
        return all(verdict.upper() == "PASS" for verdict in verdicts)
    lines = answer.strip().splitlines()
    return "FAIL" not in answer if any(map(_BARE.match, lines[:1] + lines[-1:])) else None
