"""A booted Debian with systemd and only loopback, into which harnessd is installed from a wheel. Needs root."""

import ctypes
import hashlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tests.real import images, programs
from tests.support import REPOSITORY, wait_until

PREFIX = "/opt/harnessd"
_CLONE_NEWNET = 0x40000000
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"
# With a cgroup and a /run of its own, containers can run side by side. It sees cgroup v2, whatever the host has.
_BOOT = """
echo $$ > "$2/cgroup.procs"
mount --bind "$1" /sys/fs/cgroup
mount -t tmpfs none /run
mount -t overlay -o "lowerdir=$3,upperdir=changes,workdir=work" none root
shift 3
exec "$@"
"""


def build_wheel(directory):
    command = [sys.executable, "-m", "build", "--wheel", "--outdir", directory, REPOSITORY]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return next(Path(directory).glob("*.whl"))


def dependency_wheels(python):
    project = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + [
        each for extra in ("mcp", "web") for each in project["optional-dependencies"][extra]
    ]
    pip = [sys.executable, "-m", "pip", "-q", "--disable-pip-version-check"]

    def download(directory):
        subprocess.run(
            [*pip, "wheel", "--no-deps", "-w", directory, "sdnotify"], check=True
        )  # it has no wheel
        options = ["--only-binary=:all:", "--python-version", python, "-f", directory, "-d", directory]
        subprocess.run([*pip, "download", *options, *wanted], check=True)

    return programs.cached(
        f"wheels-{python}-{hashlib.sha256(str(wanted).encode()).hexdigest()[:8]}", download
    )


class Container:
    """Use as a context manager. Whatever happens in it is thrown away."""

    def __init__(self, release, *, binds=()):
        """`binds` are further paths of the host to show read-only, each as PATH or SOURCE:TARGET."""
        assert os.geteuid() == 0, "booting a container needs root"
        self.systemd, self.python = images.RELEASES[release]
        self._image = images.root_file_system(release)
        self._binds = [f"{dependency_wheels(self.python)}:/mnt/wheels", *binds]
        self._nspawn = None

    def __enter__(self):
        programs.apt("systemd-container")
        self._folder = Path(tempfile.mkdtemp(prefix="container-", dir=programs.CACHE))
        self._cgroup = _own_cgroup() / self._folder.name
        try:
            for name in ("root", "changes", "work"):
                (self._folder / name).mkdir()
            self.boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self._halt()
        shutil.rmtree(self._folder)

    def boot(self):
        self._cgroup.mkdir()
        options = ["--register=no", "--keep-unit", "--private-network", "--console=pipe", "--link-journal=no"]
        nspawn = ["systemd-nspawn", "-q", "-D", self._folder / "root", "-M", "harness", *options]
        nspawn += [*(f"--bind-ro={bind}" for bind in self._binds), "-b"]
        apart = ["unshare", "--mount", "sh", "-ec", _BOOT, "sh", _cgroups(), self._cgroup, self._image]
        with open(self._folder / "console", "a") as console:
            self._nspawn = subprocess.Popen(
                ["setpriv", "--pdeathsig", "TERM", *apart, *nspawn],
                env={"PATH": _PATH + ":/sbin:/bin", "SYSTEMD_NSPAWN_UNIFIED_HIERARCHY": "1"},
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
            )
        self.pid = wait_until(self._find_init, "systemd to start")
        state = ("running\n", "degraded\n")
        wait_until(lambda: self.attempt("systemctl is-system-running --wait").stdout in state, "the boot")

    def reboot(self):
        self.attempt("systemctl reboot")
        self._nspawn.wait(120)
        self._halt()
        self.boot()

    def attempt(self, script, *, user="root", stdin=""):
        """Run a shell script as that user would after logging in."""
        home, uid = self._account(user)
        environment = {"PATH": f"{home}/.local/bin:{_PATH}", "HOME": home, "USER": user, "LANG": "C.UTF-8"}
        if user != "root":
            environment["XDG_RUNTIME_DIR"] = f"/run/user/{uid}"
        become = ["setpriv", f"--reuid={user}", f"--regid={user}", "--init-groups"]
        command = ["nsenter", "-t", str(self.pid), "-a", *become, "sh", "-ec", f"cd; {script}"]
        return subprocess.run(
            command, env=environment, input=stdin, capture_output=True, text=True, timeout=600
        )

    def run(self, script, **options):
        """The output of a script that must succeed."""
        done = self.attempt(script, **options)
        assert done.returncode == 0, f"{script}\nexited with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout

    def lines(self, script, **options):
        """The output of a script that prints a JSON object on each line."""
        return [json.loads(line) for line in self.run(script, **options).splitlines()]

    def write(self, path, text, mode="644", user="root"):
        self.run(f"install -D -m {mode} /dev/null {path}; cat > {path}", stdin=text, user=user)

    def path(self, path):
        """A file or a socket of the container, as the host reaches it."""
        return Path(f"/proc/{self.pid}/root{path}")

    def pip_install(self, wheel, prefix=PREFIX):
        shutil.copy(wheel, self.path("/mnt"))
        self.run(f"python3 -m venv {prefix}")
        self.run(f"{prefix}/bin/pip install -q --no-index -f /mnt/wheels '/mnt/{wheel.name}[mcp,web]'")

    def threads(self, count=1):
        """A pool whose threads are on the container's network."""

        def enter():
            with open(f"/proc/{self.pid}/ns/net") as network:
                assert ctypes.CDLL(None).setns(network.fileno(), _CLONE_NEWNET) == 0

        return ThreadPoolExecutor(count, initializer=enter)

    def _account(self, user):
        entries = (line.split(":") for line in self.path("/etc/passwd").read_text().splitlines())
        return next((entry[5], entry[2]) for entry in entries if entry[0] == user)

    def _find_init(self):
        assert self._nspawn.poll() is None, (self._folder / "console").read_text()
        for pid in Path(f"/proc/{self._nspawn.pid}/task/{self._nspawn.pid}/children").read_text().split():
            with suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text() == "systemd\n":
                    return int(pid)
        return None

    def _halt(self):
        if self._nspawn and self._nspawn.poll() is None:
            if pid := self._find_init():
                os.kill(pid, signal.SIGKILL)  # which ends all of the container's processes
            else:
                self._nspawn.kill()
            self._nspawn.wait()
        if self._cgroup.exists():
            wait_until(
                lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text(), "an empty cgroup"
            )
            for folder, _, _ in os.walk(self._cgroup, topdown=False):
                os.rmdir(folder)


def _cgroups():
    mounts = (line.split() for line in Path("/proc/mounts").read_text().splitlines())
    return next(mount[1] for mount in mounts if mount[2] == "cgroup2")


def _own_cgroup():
    return Path(_cgroups() + Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip())
