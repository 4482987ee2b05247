"""A write that waits for another process's lock leaves the conductor answering."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from harnessd.ctl.client import CONDUCTOR, Client
from tests.support import wait_until


@pytest.mark.parametrize("way_in", ["socket", "telegram"])
def test_turns_are_listed_while_a_message_waits_for_the_lock(start, way_in):
    stage = start(on=[{"reply": ["Hello."]}])
    harness, phone = stage.harness, stage.telegram
    phone.expect_call("setMyCommands")
    caller = Client(CONDUCTOR, harness.conductor.path)
    with ThreadPoolExecutor() as pool, closing(sqlite3.connect(harness.database_path)) as other:
        other.execute("BEGIN IMMEDIATE")
        if way_in == "socket":
            said = pool.submit(caller.call, "Say", text="hi", participant="telegram:1000")
            wait_until(said.running, "the call to begin")
        else:
            phone.send("hi")
        assert harness.ctl("turns") == []
        other.rollback()
    phone.expect_shown("Hello.")
    # A write that had held up the loop would have given up before the list came.
    assert "cannot be used" not in harness.log("conductor")
