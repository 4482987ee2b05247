"""What the scripted model does in the tests of checkouts, beside the rig's RUN."""

from harnessd.testing.model import Call, Reply, Rule
from tests.trackers.rig import SCRIPT as PLAIN

WORDING = {"title": "Mend the widget", "body": "It was bent."}
SCRIPT = [
    Rule(
        regex=r"(?s)\ABefore you finish.*- (wanted\S+):", replies=[Reply(bash="git add {{1}}"), "Added it."]
    ),
    Rule(regex=r"(?s)\A.*ENDLESS (.*?) END", replies=[Reply(bash="{{1}}")]),
    Rule(regex=r"(?s)\A.*PAUSE (.*?) END", replies=[Reply(bash="{{1}}"), "{{hold}}Finished."]),
    Rule(
        regex=r"(?s)\A.*WORD (.*?) END",
        replies=[Reply(bash="{{1}}"), Reply(calls=[Call("pull_request", WORDING)]), "Worded: {{result}}"],
    ),
    Rule(regex="DRAFT", replies=[Reply(calls=[Call("pull_request", WORDING | {"draft": True})]), "Drafted."]),
    *PLAIN,
]
