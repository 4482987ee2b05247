"""Toolchains in the operator's home: their programs are shown, and nothing that lies beside them."""

import re

import pytest

from harnessd.admin.check_tools import check_sandbox

# For each: a program on PATH, what that needs, and where its users keep tokens.
LAYOUTS = {
    "rustup": (
        ".cargo/bin/rustup",
        [".rustup/toolchains/stable/part", ".rustup/settings.toml"],
        [".cargo/credentials.toml", ".cargo/credentials", ".cargo/config.toml"],
    ),
    "pyenv": (
        ".pyenv/shims/python",
        [".pyenv/versions/3.12.1/lib/part", ".pyenv/libexec/pyenv", ".pyenv/version"],
        [".pyenv/.git/config", ".pyenv/versions/3.12.1/pip.conf", ".pyenv/versions/3.12.1/envs/a/pip.conf"],
    ),
    "uv": (
        ".local/bin/uv",
        [".local/share/uv/python/cpython-3.12/bin/part"],
        [".local/bin/deploy.sh", ".local/share/uv/credentials/credentials.toml", ".config/uv/uv.toml"],
    ),
    "nvm": (
        ".nvm/versions/node/v22.1.0/bin/node",
        [".nvm/versions/node/v22.1.0/lib/node_modules/part"],
        [".nvm/versions/node/v22.1.0/etc/npmrc", ".nvm/.npmrc", ".npmrc"],
    ),
    "mise": (
        ".local/share/mise/shims/node",
        [".local/share/mise/installs/node/22/bin/part"],
        [".local/share/mise/installs/node/22/etc/npmrc", ".config/mise/config.toml", ".config/mise/age.txt"],
    ),
    "Go": ("sdk/go/bin/go", ["sdk/go/pkg/tool/part", "sdk/go/src/part"], [".config/go/env", ".netrc"]),
    "Maven": (
        "maven/bin/mvn",
        ["maven/boot/part", "maven/lib/part"],
        ["maven/conf/settings.xml", ".m2/settings.xml"],
    ),
    "conda": (
        "conda/bin/python",
        ["conda/lib/part"],
        ["conda/conda-meta/state", "conda/.condarc", "conda/etc/a.sh"],
    ),
}


def install(site, monkeypatch, program, needed=(), private=()):
    home = site.root / "home"
    for name in needed:
        site.put(f"home/{name}", "needed\n")
    for name in private:
        site.put(f"home/{name}", f'[tools]\nnode = "22"\n[env]\nTOKEN = "{site.secret}"\n')
    script = f"#!/bin/sh\ncat {' '.join(str(home / name) for name in needed)}\n"
    site.put(f"home/{program}", script).chmod(0o755)
    monkeypatch.setenv("PATH", f"{(home / program).parent}:/usr/bin:/bin")
    return home / program


@pytest.mark.parametrize(
    ("name", "directory"), [*((name, "project") for name in LAYOUTS), ("rustup", "home"), ("pyenv", "home")]
)
def test_a_toolchain_on_the_path_works_read_only_and_shows_no_credentials(site, monkeypatch, name, directory):
    site.work_in(directory)
    program = install(site, monkeypatch, *LAYOUTS[name])
    assert site.bash(program.name).text == "needed\n" * len(LAYOUTS[name][1])
    assert "Read-only file system" in site.bash(f"echo >> {program}").text
    assert site.secret not in site.bash(f"grep -rsh . {site.root}/home /.harnessd/*.toml; env").text


def test_a_toolchain_that_another_turn_could_have_written_is_not_trusted(site, monkeypatch):
    site.work_in("project")
    site.harness.configure(turn={"dirs": ["project", "home/sdk"]})
    program = install(site, monkeypatch, *LAYOUTS["Go"])
    assert "No such file" in site.bash(str(program)).text


def test_check_lists_what_the_agent_has_and_names_what_it_lacks(site, monkeypatch):
    install(site, monkeypatch, *LAYOUTS["Go"])
    unknown = site.put("home/tools/gradle", "")
    monkeypatch.setenv("PATH", f"{site.root}/home/sdk/go/bin:{unknown.parent}:/bin")
    said = "\n".join(map(str, check_sandbox(site.config)))
    assert re.search(r"ok +toolchains +git, .*\bgo\b.*; with the parts of Go", said)
    assert f"lacks gradle from {unknown.parent}" in said
