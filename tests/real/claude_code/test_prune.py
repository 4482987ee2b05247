"""Pruned turns leave the transcript of a conversation that goes on, and Claude resumes from the rest."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path


def test_claude_forgets_pruned_turns_and_keeps_the_others(claude):
    claude.start()
    claude.answer("oldest-word"), claude.answer("newer-word")
    # The first turn is made old, in the database and in the transcript.
    with closing(sqlite3.connect(claude.harness.database_path)) as db, db:
        db.execute("UPDATE turns SET finished_at = finished_at - 2 * 86400 WHERE id = 1")
    (path,) = claude.home.glob("sessions/*/projects/*/*.jsonl")
    with path.open("r+b") as file:
        lines = file.readlines()
        second = next(n for n, line in enumerate(lines) if b'"newer-word' in line and b'"promptId"' in line)
        file.seek(0)
        file.writelines(line.replace(b'"timestamp":"2', b'"timestamp":"1') for line in lines[:second])
    assert "turns: 1" in claude.harness.run("harnessd", "prune", "--days", "1").stdout
    claude.answer("newest-word")
    asked = json.dumps(claude.model.requests[-1].body)
    assert "You said: newer-word" in asked
    assert "oldest-word" not in asked
    files = filter(Path.is_file, claude.home.glob("sessions/**/*"))
    assert not [each for each in files if b"oldest-word" in each.read_bytes()]

    assert "turns: 2" in claude.harness.run("harnessd", "prune", "--days", "0").stdout
    assert claude.answer("Again") == "You said: Again"
    assert "-word" not in json.dumps(claude.model.requests[-1].body["messages"])
