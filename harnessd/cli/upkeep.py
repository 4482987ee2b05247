"""`harnessd migrate` and `prune`."""

import argparse
import time
from contextlib import closing

from harnessd.config import load_config
from harnessd.errors import StoreUnavailable
from harnessd.store import last_backup, open_database, reserve
from harnessd.store.migrate import known_revisions, migrate, start_afresh, stored_revision
from harnessd.store.sqlite_file import explained
from harnessd.text import printable

_DAY_SECONDS = 86400


def run_migrate(args: argparse.Namespace) -> int:
    path, newest = load_config(args.config).database_path, known_revisions()[-1]
    if args.afresh:
        start_afresh(path)
        last_backup.forget_damage(path.parent)
        print(
            f"Created {path}, at schema {newest}. An earlier database's backups stay until you remove them."
        )
        return 0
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


def run_prune(args: argparse.Namespace) -> int:
    from harnessd.admin import folders, old_copies, transcripts
    from harnessd.conductor.engine.reports import LATEST
    from harnessd.store import backup, prune

    config, before = load_config(args.config), time.time() - args.days * _DAY_SECONDS
    if not stored_revision(config.database_path):
        raise backup.no_database(config.database_path)
    reserve.keep_or_release(config.state_dir)
    with explained("cannot prune"), closing(open_database(config.database_path)) as database:
        if args.dry_run:
            counts = prune.count(database, before) | folders.count(config, database, before)
        else:
            with database.read() as connection:
                going = prune.leftovers(connection, before)
            freed_first: dict[str, int] = {}
            try:
                counts = prune.prune(database, before, config.reports_dir)
            except StoreUnavailable:
                if not database.write_failure:
                    raise
                freed_first = folders.make_room(config, database, before)
                counts = prune.prune(database, before, config.reports_dir)
            for name, count in folders.free(config, database, before, going).items():
                counts[name] = count + freed_first.get(name, 0)
            transcripts.shorten(config, database, before)
            if [path.name for path in config.reports_dir.glob("*.md")] == [LATEST] and counts["turns"]:
                (config.reports_dir / LATEST).unlink()
    listed = ", ".join(f"{name}: {count}" for name, count in counts.items())
    print(f"{'Would remove' if args.dry_run else 'Removed'} {listed}.")
    if copies := old_copies.sizes(config):
        print(
            "Restores and migrations left these, with their old text. Remove those that you no longer need:"
        )
        for path, size in copies.items():
            print(f"  {printable(str(path))} ({size / 1e6:,.1f} MB)")
    return 0
