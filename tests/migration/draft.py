"""`python -m tests.migration.draft AREA` prints operations that create one schema module's tables."""

import importlib
import sys

from alembic.autogenerate import render_python_code
from alembic.operations import ops
from sqlalchemy import Table

from harnessd.store.schema import metadata


def draft(area):
    module = importlib.import_module(f"harnessd.store.schema.{area}")
    declared = [value for value in vars(module).values() if isinstance(value, Table)]
    operations = []
    for table in metadata.sorted_tables:
        if table in declared:
            operations.append(ops.CreateTableOp.from_table(table))
            operations.extend(map(ops.CreateIndexOp.from_index, sorted(table.indexes, key=lambda i: i.name)))
    lines = render_python_code(ops.UpgradeOps(operations)).splitlines()
    return "\n".join(line for line in lines if "###" not in line)


if __name__ == "__main__":
    print(draft(sys.argv[1]))
