"""Fills a database with a long past, quickly."""

import sqlite3
from contextlib import closing

_NUMBERS = """WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :count),
    issues AS (SELECT n, 'acme/' || iif(n % 10 = 7, 'site', 'app' || (n % 50)) AS repo,
        'Fault ' || n || ' in the ' || iif(n % 2, 'importer', 'exporter') AS title FROM numbers)"""


def fill(path, count):
    """Issues 1 to `count`, each with an event and an ended turn. Those that end in 7 are of acme/site."""
    with closing(sqlite3.connect(path, timeout=60)) as db, db:
        conversation = db.execute("INSERT INTO conversations DEFAULT VALUES").lastrowid
        db.execute(
            f"""{_NUMBERS} INSERT INTO events
            (received_at, source, kind, subject, actor, title, repo, number, digest, action, reason, verb, detail)
            SELECT 1790000000 + n, 'gitea', 'issues.opened', 'gitea:git.example.org/' || repo || '#' || n, 'alice',
                title, repo, n, '', iif(n % 3, 'dispatch_turn', 'ignore'), '', 'opened',
                CAST(json_object('source', 'gitea', 'kind', 'issues.opened') AS BLOB) FROM issues""",
            {"count": count},
        )
        db.execute(
            f"""{_NUMBERS} INSERT INTO turns
            (conversation_id, origin, state, outcome, title, created_at, finished_at, work)
            SELECT :conversation, 'event', iif(n % 100, 'done', 'failed'), iif(n % 100, 'done', 'failed'), title,
                1790000000 + n, 1790000000 + n,
                json_object('thread', 'gitea:git.example.org/' || repo || '#' || n, 'event', json_object(
                    'source', 'gitea', 'kind', 'issues.opened', 'site', 'git.example.org', 'repo', repo, 'number', n))
            FROM issues""",
            {"count": count, "conversation": conversation},
        )
