import re

from tests.service.activation import Activated

OURS = (
    "models",
    "mcp_servers",
    "sources.kinds",
    "conductor.trackers.supervisor",
    "conductor.telegram.connector",
)
UNUSED = {
    "httpx2",
    "cryptography",
    "alembic",
    "tree_sitter",
    "oncalendar",
    *(f"harnessd.{name}" for name in OURS),
}


def loaded_at_start(harness, **sections):
    harness.configure(llm={"base_url": "http://127.0.0.1:9"}, models={"tiers": {"standard": "m"}}, **sections)
    harness.forks.create_database(harness.database_path)
    with Activated(harness, "conductor") as activated:
        activated.start(PYTHONPROFILEIMPORTTIME="1")
        harness.conductor.call("Status")
        activated.hear("READY=1")
    loaded = set(re.findall(r"(?m)^import time: .*\| +([\w.]+)$", harness.log("conductor")))
    (harness.root / "conductor.log").write_text("")
    return loaded


def test_a_conductor_that_is_woken_for_no_turn_loads_nothing_that_only_turns_or_other_configs_need(harness):
    loaded = loaded_at_start(harness)
    assert "harnessd.conductor.wiring" in loaded and not loaded & UNUSED


def test_a_tracker_alone_loads_neither_a_chats_pull_requests_nor_the_diffs_of_checkouts(harness):
    loaded = loaded_at_start(harness, events={"gitea": {"secret": "literal:a-secret"}})
    assert "harnessd.conductor.trackers.supervisor" in loaded
    assert not loaded & {"harnessd.conductor.trackers.chat_pulls", "harnessd.conductor.diffs.checkout"}


def test_a_key_that_cannot_be_sent_stops_the_start_though_no_model_is_made_yet(harness):
    llm = {"base_url": "http://127.0.0.1:9", "key": "literal:schlüssel"}
    harness.configure(llm=llm, models={"tiers": {"standard": "m"}})
    refused = harness.run("harnessd", "conductor")
    assert refused.returncode == 2 and "[llm] key: the secret is not ASCII" in refused.stderr
