"""`harnessd check`: what is wrong, and how to mend it."""

import argparse
import asyncio
import os
from collections.abc import Iterable, Iterator

from harnessd import places
from harnessd.admin.findings import Finding, failure, note, ok
from harnessd.admin.scope import scope_of, system_scope
from harnessd.cli import as_service
from harnessd.config import Config, load_config
from harnessd.errors import ConfigError
from harnessd.service import log


def run(args: argparse.Namespace) -> int:
    """The exit code is that of the first failure."""
    log.configure("harnessd-check", quiet=True)
    confined = places.MANAGER_VARIABLE in os.environ
    scope = None if confined else scope_of(args.config)
    try:
        config = scope.load_config() if scope else load_config(args.config)
        code = 0 if confined else _show(_config(config))
        if scope:
            from harnessd.admin.check_units import check_units

            code = _show(check_units(config, scope))
    except ConfigError as error:
        return _show([failure("config", error)])
    if scope and as_service.managing_scope(args):
        inner = as_service.run_check(scope, args)
    else:
        as_service.become_service(args)
        inner = _show(_harness(config))
    return code or inner


def _config(config: Config) -> Iterator[Finding]:
    if config.path:
        yield ok("config", str(config.path))
    elif system_scope().is_installed:
        yield note("config", "you have none of your own. For the system's harness, run: sudo harnessd check")
    else:
        yield note("config", f"there is no {places.user_config()}, so the defaults apply")


def _harness(config: Config) -> Iterator[Finding]:
    from harnessd.admin.check_host import check_host, check_secrets
    from harnessd.admin.check_services import check_services
    from harnessd.admin.check_skills import check_skills

    yield from check_secrets(config)
    yield from check_host(config)
    yield from check_skills(config)
    yield from asyncio.run(check_services(config))


def _show(findings: Iterable[Finding]) -> int:
    code, said = 0, set()
    for finding in findings:
        # A missing secret would be reported again by each service that needs it.
        if finding.level != "FAIL" or finding.text not in said:
            print(finding, flush=True)
        said.add(finding.text)
        code = code or finding.exit_code
    return code
