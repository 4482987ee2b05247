"""Debian root file systems with systemd, and the wheels to install in them."""

import subprocess

from tests.real import programs

# Release -> the versions of systemd and Python that it has.
RELEASES = {"bookworm": ("252", "3.11"), "trixie": ("257", "3.13")}
OLDEST = "bookworm"
PACKAGES = (
    "systemd,systemd-sysv,libpam-systemd,dbus,dbus-user-session,python3,python3-venv,"
    "bubblewrap,curl,sudo,man-db,git,tmux,procps"
)


def root_file_system(release):
    def build(directory):
        programs.apt("debootstrap", "systemd-container")
        command = ["debootstrap", "--variant=minbase", f"--include={PACKAGES}", release, directory]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    return programs.cached(f"debian-{release}", build)
