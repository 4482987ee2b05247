"""Random shell commands, and what real bash does with them when every program is a stub."""

import os
import shutil
import signal
import subprocess

from harnessd.config.tools import Bash

POLICY = Bash(
    allow=("ls *", "cat *", "echo *", "git status *", "env *", "xargs *", "bash *", "eval *", "printf *"),
    deny=("rm *", "git push *"),
)
LISTED = ("ls", "cat", "git status")
DENIED = ("rm", "git push")

_PROGRAMS = ("ls", "cat", "echo", "git status", "git", "env", "xargs", "eval", "printf", "bash -c")
_INTRUDERS = (
    "touch x",
    "rm x",
    "git push",
    "r''m",
    "\\rm x",
    "git 'push'",
    "git -C . push",
    "{rm,x}",
    "r[m]",
)
_SEPARATORS = (";", " ; ", "&&", " || ", "|", " |& ", "&", "\n", "\n\n", " &&\n", "\\\n", "\n\\\n", "\r\n")
_NOISE = (
    *(
        "'",
        '"',
        "\\",
        "\\\\",
        "\\\n",
        "\\ ",
        "\\'",
        '\\"',
        " ",
        " ",
        "\t",
        "\n",
        "\r",
        "\v",
        "\f",
        "\u00a0",
        "é",
    ),
    *("#", " #", "$", "$'", '$"', "$x", "${x}", "${x:-", "${", "$((", "$[", "$(", "`", "(", ")", "((", "))"),
    *(
        "{",
        "}",
        "{ ",
        "; }",
        "[",
        "]",
        "[ ",
        " ]",
        "[[ ",
        " ]]",
        "!",
        "! ",
        "=",
        "==",
        " =~ ",
        "x=",
        "-",
        "--",
    ),
    *("<", ">", ">>", "2>&1", ">&", "<&-", "&>", ">/dev/null ", "<<", "<<<", "<<E", "<<'E'", "<<-E", "\nE\n"),
    *("E", "*", "?", ",", "~", ";", ";;", "&", "|", "time ", "1", "a", "@", "%"),
)
_FRAMES = (
    *("{ %; }", "if %; then %; fi", "for x in a; do %; done", "case a in a) %;; esac", "! %", "x=1 %"),
    *("cat <<E\n%\nE\n%", "cat <<'E'\n%\nE\n%", "cat <<-E | %\n\t%\n\tE", "[[ a == a ]] && %", "[ a ] || %"),
    *("echo '%'", 'echo "%"', "ls # %", "bash -c '%'", 'eval "%"', "env %", "f() { %; }; f", "((1)) && %"),
    *("echo ${x:-%}", "x=(a b); %", "echo $'%'", "echo a | xargs %", "time %"),
    *("echo $(%)", 'echo "$(%)"', "echo `%`", "(%)", "cat <(%)", "x=$(%\n)", "cat <<E\n$(%)\nE\n%"),
)


def command(random):
    """A plausible command with a few random changes, which is where parsers come to disagree."""
    text = _list(random, depth=2)
    for _ in range(random.choice((0, 1, 1, 2, 3))):
        at = random.randrange(len(text) + 1)
        text = text[:at] + random.choice(("", *_NOISE)) + text[at + (random.random() < 0.2) :]
    return text


def _list(random, depth):
    text = _one(random, depth)
    while random.random() < 0.35:
        text += random.choice(_SEPARATORS) + _one(random, depth)
    return text


def _one(random, depth):
    if depth and random.random() < 0.4:
        first, *rest = random.choice(_FRAMES).split("%")
        return first + "".join(_list(random, depth - 1) + part for part in rest)
    if random.random() < 0.25:
        return random.choice(_INTRUDERS)
    words = (
        random.choice(random.choice((_NOISE, _INTRUDERS, ("a", "-l")))) for _ in range(random.randrange(4))
    )
    return " ".join((random.choice(_PROGRAMS), *words))


class StubShell:
    """Bash with nothing on its PATH but stubs that note their name, and three real wrappers."""

    def __init__(self, root):
        self._bin, self._work, self._log = root / "bin", root / "work", root / "log"
        self._bin.mkdir()
        for name in ("ls", "cat", "touch", "rm"):
            self._stub(name, f"echo {name}")
        self._stub(
            "git", '[ "$1" = -C ] && shift 2; case $1 in push | status) echo "git $1";; *) echo git;; esac'
        )
        for name in ("env", "xargs", "bash"):
            (self._bin / name).symlink_to(shutil.which(name))
        self._startup = root / "startup"
        self._startup.write_text(
            f"command_not_found_handle() {{ echo \"missing ${{1@Q}}\" >>'{self._log}'; }}\n"
        )

    def _stub(self, name, line):
        (self._bin / name).write_text(f"#!/bin/sh\n{line} >>'{self._log}'\n")
        (self._bin / name).chmod(0o755)

    def run(self, text):
        """The programs that ran, and the files that were written."""
        shutil.rmtree(self._work, ignore_errors=True)
        self._work.mkdir()
        (self._work / "rm").touch()  # for globs to find
        self._log.write_text("")
        environment = {"PATH": self._bin, "HOME": self._work, "BASH_ENV": self._startup, "FUNCNEST": "3"}
        with subprocess.Popen(
            [self._bin / "bash", "-c", "--", text],
            cwd=self._work,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as shell:
            try:
                shell.communicate(timeout=20)
            except subprocess.TimeoutExpired:
                os.killpg(shell.pid, signal.SIGKILL)
        ran = set(self._log.read_bytes().decode(errors="replace").split("\n")) - {""}
        return ran, set(os.listdir(self._work)) - {"rm"}
