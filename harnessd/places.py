"""Where the config, the state and the sockets lie. `harnessctl` loads this, so it imports next to nothing."""

import os
import pwd

SERVICE_USER = "harnessd"
SYSTEM_CONFIG = "/etc/harnessd/harness.toml"
SYSTEM_STATE_DIR = "/var/lib/harnessd"
SYSTEM_RUNTIME_DIR = "/run/harnessd"
CONDUCTOR_SOCKET = "conductor.sock"
FAKE_SOCKET = "telegram-fake.sock"
# Set by the units, to `system` or `user`.
MANAGER_VARIABLE = "HARNESSD_MANAGER"


def user_config() -> str:
    return os.path.join(_xdg("XDG_CONFIG_HOME", "~/.config"), "harnessd", "harness.toml")


def find_config(option: str | None = None) -> str | None:
    """The config in force: the one named, else the system's for the service and root, else the user's."""
    if named := option or os.environ.get("HARNESSD_CONFIG"):
        return os.path.abspath(named)
    if (os.geteuid() == 0 or _is_service_user()) and os.path.exists(SYSTEM_CONFIG):
        return SYSTEM_CONFIG
    return user_config() if os.path.exists(user_config()) else None


def is_system(config_path: str | None) -> bool:
    return config_path == SYSTEM_CONFIG or _is_service_user()


def directories(config_path: str | None, state_dir: str | None, runtime_dir: str | None) -> tuple[str, str]:
    """The state and runtime directories, given what the config says. The environment outranks it."""
    state = os.environ.get("HARNESSD_STATE_DIR") or state_dir
    runtime = os.environ.get("HARNESSD_RUNTIME_DIR") or runtime_dir
    if is_system(config_path):
        state, runtime = state or SYSTEM_STATE_DIR, runtime or SYSTEM_RUNTIME_DIR
    state = state or os.path.join(_xdg("XDG_STATE_HOME", "~/.local/state"), "harnessd")
    if not runtime:
        session = os.environ.get("XDG_RUNTIME_DIR")
        runtime = os.path.join(session, "harnessd") if session else os.path.join(state, "run")
    return os.path.abspath(state), os.path.abspath(runtime)


def local_zone() -> str:
    """The name of this process's time zone, unchecked."""
    named = os.environ.get("TZ", "").lstrip(":") or "/etc/localtime"
    return os.path.realpath(named).rpartition("/zoneinfo/")[2] if named.startswith("/") else named


def beside_config(config_path: str | None, path: str) -> str:
    """Resolve a path as the config file means it."""
    return os.path.abspath(os.path.join(os.path.dirname(config_path or ""), os.path.expanduser(path)))


def environment_file(config_path: str) -> str:
    """Where the units find the variables of `env:` secrets."""
    return beside_config(config_path, "harness.env")


def credential_store(config_path: str) -> str:
    """Where the units find `credential:` secrets: /etc/credstore, or ~/.config/credstore."""
    return beside_config(config_path, "../credstore")


def credential_for(path: str) -> str:
    """The name under which systemd hands a unit its copy of a `file:` secret."""
    import zlib

    return f"file-{zlib.crc32(os.fsencode(path)):08x}"


def readable_secret(path: str) -> str:
    """The file itself, or systemd's copy if only root may read it."""
    copy = os.path.join(os.environ.get("CREDENTIALS_DIRECTORY", "/dev/null"), credential_for(path))
    # One byte stands in for a file that systemd did not find.
    handed_over = os.path.exists(copy) and os.path.getsize(copy) > 1
    return copy if handed_over and not os.access(path, os.R_OK) else path


def secret_mend(scheme: str, name: str) -> str:
    """How to supply a missing secret to a unit. Empty outside the units."""
    if not (manager := os.environ.get(MANAGER_VARIABLE)):
        return ""
    config_path = SYSTEM_CONFIG if manager == "system" else user_config()
    place = {
        "env": f"Add the line {name}=... to {environment_file(config_path)}",
        "credential": f"Put it in {credential_store(config_path)}/{name}",
    }.get(scheme, "Put it in that file")
    install = "sudo harnessd install" if manager == "system" else "harnessd install --user"
    return f"{place}, then run: {install}"


class SocketAddress:
    """Gives a name to bind or connect to, also for a path past the 107 bytes that a Unix address holds."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._path = os.fspath(path)
        self._directory: int | None = None

    def __enter__(self) -> str:
        if len(os.fsencode(self._path)) <= 107:
            return self._path
        directory, name = os.path.split(self._path)
        self._directory = os.open(directory, os.O_PATH)
        return f"/proc/self/fd/{self._directory}/{name}"

    def __exit__(self, *_: object) -> None:
        if self._directory is not None:
            os.close(self._directory)


def _xdg(variable: str, default: str) -> str:
    return os.environ.get(variable) or os.path.expanduser(default)


def _is_service_user() -> bool:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name == SERVICE_USER
    except KeyError:
        return False
