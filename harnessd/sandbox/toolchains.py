"""Finds the toolchains on the conductor's PATH, and names the parts of each that commands need.

Only named parts are shown, never a tool's whole folder: logins and tokens lie beside the programs.
"""

import contextlib
import functools
import json
import os
import shutil
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harnessd.agent.sandbox import HOME, Extras
from harnessd.agent.workspace import SandboxPolicy

SYSTEM_PATHS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32")
_SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/local/sbin", "/usr/sbin", "/sbin")
# Where pip, cargo and go put the programs that the agent installs. They come last, and so replace nothing.
_OWN_PATH = (f"{HOME}/.local/bin", f"{HOME}/.cargo/bin", f"{HOME}/go/bin")
# Settings inside an installed Python or Node, where a registry's token may be.
_INNER_SECRETS = ("pip.conf", ".condarc", "envs/*/pip.conf", "etc/npmrc")
_MISE_CONFIG = "/.harnessd/mise.toml"
_SETTINGS: tuple[str, ...] = (
    "HOME",
    "XDG_DATA_HOME",
    "XDG_CONFIG_HOME",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
)
_SETTINGS += (
    "PYENV_VERSION",
    "UV_PYTHON_INSTALL_DIR",
    "MISE_DATA_DIR",
    "MISE_GLOBAL_CONFIG_FILE",
    "JAVA_HOME",
)


@dataclass(frozen=True)
class Toolchain:
    name: str
    parts: list[Path]
    env: dict[str, str] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)
    secrets: list[Path] = field(default_factory=list)


@dataclass(frozen=True)
class Toolchains:
    found: list[Toolchain]
    parts: list[Path]  # as programs name them, so perhaps through symlinks
    resolved: list[str]
    secrets: list[Path]
    extras: Extras


def discover(policy: SandboxPolicy) -> Toolchains:
    """Looks once for each PATH. What the agent can write, or must not see, is left out."""
    barred = (policy.state_dir, policy.runtime_dir, *policy.hidden, *policy.agent_dirs)
    return _discover(tuple(os.get_exec_path()), tuple(map(os.environ.get, _SETTINGS)), barred)


def search_path(policy: SandboxPolicy) -> str:
    """The conductor's PATH, in its order, less the folders that the sandbox does not have."""
    parts = discover(policy).parts
    shown = (*map(Path, SYSTEM_PATHS), *parts, *policy.read_only)
    kept = [
        entry
        for entry in filter(os.path.isabs, os.get_exec_path())
        if _under(Path(entry), shown) or any(part.parent == Path(entry) for part in parts)
    ]
    return ":".join(dict.fromkeys((*kept, *_SYSTEM_PATH, *_OWN_PATH)))


@functools.lru_cache(maxsize=8)
def _discover(path: tuple[str, ...], _settings: object, barred: tuple[Path, ...]) -> Toolchains:
    # A home may be the working directory, and still hold the toolchains in its hidden dot folders.
    unsafe = [folder.resolve() for folder in barred if folder != Path.home()]
    folders = [Path(entry) for entry in dict.fromkeys(path) if os.path.isabs(entry) and os.path.isdir(entry)]
    folders = [folder for folder in folders if not _under(folder.resolve(), unsafe)]
    found: list[Toolchain] = []
    for find in (_rustup, _pyenv, _uv, _node, _mise, _go, _java, _maven):
        with contextlib.suppress(OSError):
            found += find(folders)
    system = list(map(Path, SYSTEM_PATHS))
    parts = [
        part
        for part in dict.fromkeys(part for toolchain in found for part in toolchain.parts)
        if os.path.exists(part) and not _under(part.resolve(), unsafe)
    ]
    resolved = [str(real) for part in parts if not _under(real := part.resolve(), system)]
    extras = functools.reduce(Extras.__or__, (Extras(each.env, each.files) for each in found), Extras())
    return Toolchains(found, parts, resolved, [path for each in found for path in each.secrets], extras)


def _rustup(folders: list[Path]) -> Iterator[Toolchain]:
    if not (program := _which("rustup", folders)):
        return
    cargo_home = program.parent.parent
    is_own_folder = cargo_home.name in (".cargo", "cargo") or cargo_home == _setting("CARGO_HOME")
    names = ("rustup", "cargo", "rustc", "rustdoc", "rustfmt", "cargo-fmt", "cargo-clippy", "clippy-driver")
    programs = [program.parent] if is_own_folder else _parts(program.parent, *names)
    beside = cargo_home.with_name(cargo_home.name.replace("cargo", "rustup")) if is_own_folder else None
    homes = (_setting("RUSTUP_HOME"), beside, Path.home() / ".rustup")
    if home := next((home for home in homes if home and (home / "toolchains").is_dir()), None):
        env = {"RUSTUP_HOME": str(home)} | _inherited("RUSTUP_TOOLCHAIN")
        yield Toolchain("rustup", programs + _parts(home, "toolchains", "settings.toml"), env)


def _pyenv(folders: list[Path]) -> Iterator[Toolchain]:
    for root in dict.fromkeys(root for folder in folders for root in folder.parents[:3]):
        if (root / "shims").is_dir() and (root / "versions").is_dir() and "pyenv" in root.name:
            parts = _parts(root, "shims", "bin", "libexec", "versions", "version")
            env = {"PYENV_ROOT": str(root)} | _inherited("PYENV_VERSION")
            yield Toolchain("pyenv", parts, env, secrets=_inner_secrets(root, "versions/*"))
            return


def _uv(folders: list[Path]) -> Iterator[Toolchain]:
    if program := _which("uv", folders):
        parts, env = _parts(program.parent, "uv", "uvx"), {}
        pythons = _setting("UV_PYTHON_INSTALL_DIR") or _data_home() / "uv/python"
        if any(pythons.glob("*/bin")):
            links = (link for folder in folders for link in folder.glob("python*") if link.is_symlink())
            parts += [pythons, *(link for link in links if _under(link.resolve(), [pythons.resolve()]))]
            env = {"UV_PYTHON_INSTALL_DIR": str(pythons)}
        yield Toolchain("uv", parts, env, secrets=_inner_secrets(pythons, "*"))


def _node(folders: list[Path]) -> Iterator[Toolchain]:
    """nvm's, and any other in a folder of its own. npm's global settings are in etc/, which is left out."""
    for root in (folder.parent for folder in folders if (folder / "node").is_file()):
        if (is_nvm := root.match("versions/node/v*")) or root.name.startswith("node"):
            yield Toolchain("nvm" if is_nvm else "node", _parts(root, "bin", "lib", "include"))


def _mise(folders: list[Path]) -> Iterator[Toolchain]:
    above = (root for folder in folders for root in folder.parents if root.name == "mise")
    homes = (_setting("MISE_DATA_DIR"), *above, _data_home() / "mise")
    data = next((home for home in homes if home and (home / "installs").is_dir()), None)
    program = _which("mise", folders)
    if data and (program or any(_under(folder, [data]) for folder in folders)):
        # Each shim is a symlink to mise, which need not be on PATH itself.
        shims = {shim.resolve() for shim in data.glob("shims/*") if shim.is_symlink()}
        parts = [*_parts(data, "installs", "shims"), *filter(None, [program]), *shims]
        env = {"MISE_DATA_DIR": str(data), "MISE_GLOBAL_CONFIG_FILE": _MISE_CONFIG}
        env |= {"MISE_TRUSTED_CONFIG_PATHS": "/", "MISE_OFFLINE": "1"}
        yield Toolchain(
            "mise", parts, env, {_MISE_CONFIG: _mise_tools()}, _inner_secrets(data, "installs/*/*")
        )


def _mise_tools() -> bytes:
    """Only the versions from mise's own config, whose [env] table is a usual place for tokens."""
    config_home = _setting("XDG_CONFIG_HOME") or Path.home() / ".config"
    tools = {}
    with contextlib.suppress(OSError, ValueError):
        path = _setting("MISE_GLOBAL_CONFIG_FILE") or config_home / "mise/config.toml"
        tools = tomllib.loads(path.read_text("utf-8-sig")).get("tools", {})
    lines = ["[tools]"]
    for name, wanted in tools.items():
        each = wanted if isinstance(wanted, list) else [wanted]
        versions = [str(one.get("version", "latest") if isinstance(one, dict) else one) for one in each]
        lines.append(f"{json.dumps(name)} = {json.dumps(versions)}")
    return "\n".join(lines).encode()


def _go(folders: list[Path]) -> Iterator[Toolchain]:
    if (program := _which("go", folders)) and (
        (root := program.resolve().parent.parent) / "pkg/tool"
    ).is_dir():
        parts = _parts(root, "bin", "pkg/tool", "pkg/include", "src", "lib", "VERSION", "go.env")
        yield Toolchain("Go", parts + _parts(program.parent, "go", "gofmt"), {"GOROOT": str(root)})


def _java(folders: list[Path]) -> Iterator[Toolchain]:
    program = _which("java", folders)
    root = _setting("JAVA_HOME") or (program and program.resolve().parent.parent)
    if root and (root / "release").is_file():
        parts = _parts(root, "bin", "lib", "jmods", "include", "release", "conf/security")
        yield Toolchain("Java", [*parts, *filter(None, [program])], {"JAVA_HOME": str(root)})


def _maven(folders: list[Path]) -> Iterator[Toolchain]:
    """Its real settings.xml may hold passwords, so commands get an empty one."""
    if (program := _which("mvn", folders)) and ((root := program.resolve().parent.parent) / "boot").is_dir():
        conf = (root / "conf").resolve()
        parts = [program, *_parts(root, "bin", "boot", "lib"), *_parts(conf, "m2.conf", "logging")]
        is_shown = _under(conf, map(Path, SYSTEM_PATHS)) and not (conf / "settings.xml").exists()
        yield Toolchain("Maven", parts, files={} if is_shown else {f"{conf}/settings.xml": b"<settings/>\n"})


def _which(name: str, folders: list[Path]) -> Path | None:
    found = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    return Path(found) if found else None


def _parts(root: Path, *names: str) -> list[Path]:
    return [root / name for name in names]


def _inner_secrets(root: Path, installs: str) -> list[Path]:
    return [path for name in _INNER_SECRETS for path in root.glob(f"{installs}/{name}")]


def _setting(name: str) -> Path | None:
    value = os.environ.get(name, "")
    return Path(value) if os.path.isabs(value) else None


def _inherited(name: str) -> dict[str, str]:
    return {name: os.environ[name]} if name in os.environ else {}


def _data_home() -> Path:
    return _setting("XDG_DATA_HOME") or Path.home() / ".local/share"


def _under(path: Path, folders: Iterable[Path]) -> bool:
    return any(map(path.is_relative_to, folders))
