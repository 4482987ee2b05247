"""`harnessd migrate`, `backup`, `restore` and `prune`."""

import argparse
import os
import pwd
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path

from harnessd.admin import account
from harnessd.config import load_config
from harnessd.errors import HarnessError, UsageError
from harnessd.store import backup, open_database
from harnessd.store.migrate import explained, known_revisions, migrate, stored_revision

_DAY_SECONDS = 86400


def run_migrate(args: argparse.Namespace) -> int:
    path, newest = load_config(args.config).database_path, known_revisions()[-1]
    before = stored_revision(path)
    if not migrate(path):
        print(f"{path} is up to date, at schema {newest}.")
    elif before:
        print(
            f"Migrated {path} from schema {before} to {newest}. The old one is kept as {path}.before-{newest}"
        )
    else:
        print(f"Created {path}, at schema {newest}.")
    return 0


def run_backup(args: argparse.Namespace) -> int:
    config, owner = load_config(args.config), account.owner_for_root(args.config)
    destination = Path(os.path.realpath(args.file))
    if destination == config.database_path.resolve():
        raise UsageError(f"{args.file} is the database itself", "Name another file")
    if owner and destination.is_relative_to(config.state_dir.resolve()):
        account.become(owner)
        owner = None
    with explained(
        f"cannot back up {config.database_path} to {destination}", "Check that folder, and its free space"
    ):
        with account.acting_as(owner):
            snapshot = backup.open_snapshot(config.database_path)
        with closing(snapshot):
            backup.write(snapshot, _reports(config.reports_dir, owner), destination)
    print(f"Wrote {destination} ({destination.stat().st_size / 1e6:.1f} MB): the database and the reports.")
    return 0


def _reports(folder: Path, owner: pwd.struct_passwd | None) -> Iterator[tuple[str, bytes]]:
    """Call after taking the snapshot, so that every report that it names is there."""
    with account.acting_as(owner):
        paths = sorted(folder.glob("*.md"))
    for path in paths:
        with suppress(FileNotFoundError):  # pruned meanwhile
            with account.acting_as(owner):
                data = path.read_bytes()
            yield path.name, data


def run_restore(args: argparse.Namespace) -> int:
    config, owner = load_config(args.config), account.owner_for_root(args.config)
    if os.path.exists(wal := f"{args.file}-wal") and os.path.getsize(wal):
        raise UsageError(f"{args.file} is a database in use, not a backup", "Make one with harnessd backup")
    with (
        explained(f"cannot restore {args.file}", "The database was not changed"),
        open(args.file, "rb") as file,
    ):
        if owner:
            account.make_directory(config.state_dir, owner)
            account.become(owner)
        kept = backup.restore(file, config.database_path, config.reports_dir)
    print(
        f"Restored {config.database_path}." + (f" The one that it replaces is kept as {kept}" if kept else "")
    )
    return 0


def run_prune(args: argparse.Namespace) -> int:
    from harnessd.conductor.engine.reports import LATEST
    from harnessd.store import prune

    config, before = load_config(args.config), time.time() - args.days * _DAY_SECONDS
    if not config.database_path.exists():
        raise HarnessError(
            f"there is no database at {config.database_path}", "For the system's harness, use sudo"
        )
    with explained("cannot prune"), closing(open_database(config.database_path)) as database:
        if args.dry_run:
            counts = prune.count(database, before)
        else:
            counts = prune.prune(database, before, config.reports_dir)
            if [path.name for path in config.reports_dir.glob("*.md")] == [LATEST] and counts["turns"]:
                (config.reports_dir / LATEST).unlink()
    listed = ", ".join(f"{name}: {count}" for name, count in counts.items())
    print(f"{'Would remove' if args.dry_run else 'Removed'} {listed}.")
    return 0
