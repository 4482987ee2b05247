"""`harnessd install`: the units, the user, the example config, the man pages and the completions."""

import argparse
import os
import shutil
from pathlib import Path

import shtab

from harnessd import places
from harnessd.admin import daemons, drift, installation, manager, program, rollout, units
from harnessd.admin.scope import TARGET, Scope, system_scope, user_scope
from harnessd.cli import parser
from harnessd.config import Config
from harnessd.errors import HarnessError, UsageError
from harnessd.harnessctl import main as harnessctl


def run(args: argparse.Namespace) -> int:
    scope = user_scope() if args.user else system_scope()
    _check_caller(scope, args.config or os.environ.get("HARNESSD_CONFIG"))
    # With a stricter umask, the service and its group could not read the files that are placed.
    os.umask(0o022)
    try:
        (_uninstall if args.uninstall else _install)(scope)
    except OSError as error:
        raise HarnessError(f"cannot change {error.filename}: {error.strerror}") from None
    return 0


def _check_caller(scope: Scope, named_config: str | None) -> None:
    if scope.is_system and os.geteuid() != 0:
        raise UsageError(
            "installing for the system needs root", "Use sudo, or for yourself alone: harnessd install --user"
        )
    if named_config and os.path.abspath(named_config) != str(scope.config):
        mend = "Copy yours there, and leave out --config and HARNESSD_CONFIG"
        raise UsageError(f"the units read {scope.config}, not {named_config}", mend)
    if not shutil.which("systemctl"):
        raise HarnessError("this host has no systemd", "Run the daemons with: harnessd up --detach")


def _install(scope: Scope) -> None:
    harnessd = program.find()
    if scope.is_system:
        program.check_service_can_run(harnessd)
    is_example = installation.place_config(scope)
    config = scope.load_config()
    dropped = drift.recorded_daemons(scope) - set(daemons.configured(config))
    files = units.files(config, scope, harnessd)
    if scope.is_system:
        installation.prepare_service_user(scope, config)
    changed = {units.unit_of(path) for path in installation.place_files(files)}
    installation.place_files(installation.manual(scope) | completions(scope))
    installation.link_programs(scope, harnessd)
    _describe(scope, config, is_example, bool(changed))
    if scope.is_managed:
        rollout.stop_unwanted(scope, dropped)
        if restarted := _apply(scope, config, changed):
            print(f"Started   {', '.join(restarted)}")
    print("\nNext:", *_next_steps(scope, is_example), sep="\n  ")


def completions(scope: Scope) -> dict[Path, str]:
    parsers = {"harnessd": parser.build_parser(), "harnessctl": harnessctl.build_parser()}
    for each in parsers.values():
        _complete_file_names(each)
    files = installation.completion_files(scope)
    return {path: shtab.complete(parsers[name], shell) for path, (name, shell) in files.items()}


def _complete_file_names(command: argparse.ArgumentParser) -> None:
    """Marks the arguments that name a file. Done here, so that the commands themselves need not load shtab."""
    for action in command._actions:
        if isinstance(action, argparse._SubParsersAction):
            for subcommand in action.choices.values():
                _complete_file_names(subcommand)
        elif str(action.metavar).endswith(("FILE", "SCRIPT")):
            vars(action)["complete"] = shtab.FILE


def _apply(scope: Scope, config: Config, changed: set[str]) -> list[str]:
    try:
        return rollout.apply(scope, config, changed)
    except HarnessError as error:
        mend = f"Find the cause with: {_check_command(scope)}"
        raise HarnessError(f"the units are in place, but {error.message.rstrip('.')}", mend) from None


def _describe(scope: Scope, config: Config, is_example: bool, changed: bool) -> None:
    print(f"Config    {scope.config} ({'the example' if is_example else 'kept as it is'})")
    print(f"Units     {scope.units}, drop-ins in {scope.drop_ins}{'' if changed else ' (unchanged)'}")
    print(f"Daemons   {', '.join(daemons.configured(config))}")
    print(f"State     {config.state_dir}")
    print(f"Commands  {scope.programs}; man pages and completions in {scope.share}")


def _next_steps(scope: Scope, is_example: bool) -> list[str]:
    steps = {}
    if is_example:
        editor = "sudoedit" if scope.is_system else "$EDITOR"
        steps[f"{editor} {scope.config}"] = "name a model, and your services"
        steps[scope.command("harnessd install")] = "again, after any change to the config"
    if not scope.is_managed or manager.states(scope, [TARGET])[TARGET] != "active":
        steps[scope.command(f"systemctl enable --now {TARGET}")] = "starts it, now and at boot"
        if scope.is_system:
            steps[f"sudo usermod -aG {places.SERVICE_USER} $USER"] = "for harnessctl; then log in again"
        else:
            steps["loginctl enable-linger"] = "keeps it running while you are logged out"
    steps[_check_command(scope)] = "says what is wrong, and how to mend it"
    width = max(map(len, steps))
    return [f"{command:<{width}}  # {reason}" for command, reason in steps.items()]


def _check_command(scope: Scope) -> str:
    return "sudo harnessd check" if scope.is_system else "harnessd check"


def _uninstall(scope: Scope) -> None:
    installation.remove(scope, program.find())
    kept = f", the state and the user {places.SERVICE_USER}" if scope.is_system else " and the state"
    print("Removed the units, the man pages and the completions.")
    print(f"Kept {scope.config.parent}{kept}.")
