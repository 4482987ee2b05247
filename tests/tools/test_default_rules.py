import random
import subprocess

import pytest

from harnessd.config.tools import Bash
from harnessd.gate.judge import judge_command
from harnessd.gate.readers import unsafe_arguments
from harnessd.gate.words import Word

LOOKING = r"""
cd src && rg -n x -tzig
find . -name '*.py' -print0 | xargs -0 wc -l | sort -n | head
find . -name '*.py' -exec grep -l x {} +
nl -ba a.py | sed -n '100,160p'
sed -n -e '1,5p;$p' -e '/^class [A-Z]/,+9p' src/*.py
sed -n '/^def /{=;p}' a.py
git log --format=%an | sed -E 's/[[:space:]]+.*//; s|a/b|c|g' | sort | uniq -c
uniq -d -f 1 a
[ -d src ] && tree -L 2 src
test -f a || printf '%s\n' none
jq '.scripts | keys' package.json
command -v node
timeout 5 file src/*
date +%F
git --no-pager diff --stat
git -C site --no-pager log -SFOO
git branch --show-current; git remote -v; git stash list
git grep -n x -- '*.py'
"""
DOING = r"""
find . -delete
find . -fprint f
find . -exec touch {} +
find . -exec sed -i s/a/b/ {} +
ls | xargs touch
ls | xargs sort
ls | xargs uniq
timeout 5 make
sort -ro f g
sort --outp=f g
rg --pre sh x
rg -nz x
tree -o f
file -C -m f
printf -v PATH .
printf a%ln PATH
printf a*
git branch --list --no-list new
command make
date -s 0
git log --output f
git -c core.pager=x log
git -C site -c core.pager=x log
git -C site commit
git branch -D main
git tag v1
git stash
git grep -nO x
git -C site grep --open=sh x
sed -i s/a/b/ f
sed -ni p f
sed s/a/b/ f --in-pl
sed -f script f
sed -n 'w out' f
sed -e p -e '1e make' f
sed 's/a/b/w out' f
sed 's/a/make/e' f
sed 's/[/]/;s/w out/' f
sed -n p *
sed /a*/p f
uniq a b
uniq a*
uniq a -c b
awk 1 f
tee f
env
python3 x.py
pytest
rm x
"""


@pytest.mark.parametrize("command", LOOKING.strip().splitlines())
def test_the_agent_may_look_around(command):
    assert judge_command(command, Bash(), "default").decision == "allow"


@pytest.mark.parametrize("command", DOING.strip().splitlines())
def test_whatever_can_write_or_run_is_asked_about(command):
    assert judge_command(command, Bash(), "default").decision == "ask"


def test_real_sed_finds_nothing_that_writes_or_runs_in_a_script_that_passes():
    source = random.Random(1)
    pieces = (
        "s/a/b/",
        "s/",
        "s|",
        "/",
        "/",
        "|",
        "/p",
        "[",
        "]",
        "[^",
        "[:alpha:]",
        "\\",
        "\n",
        "w f",
        "e",
        *";p1,{} !a",
    )
    passed = set()
    while len(passed) < 150:
        script = "".join(source.choices(pieces, k=source.randint(3, 9)))
        if ("w" in script or "e" in script) and not any(unsafe_arguments([Word("sed"), Word(script)])):
            passed.add(script)
    for script in passed:
        done = subprocess.run(
            ["sed", "--sandbox", script, "/dev/null"], capture_output=True, env={"PATH": "/usr/bin:/bin"}
        )
        assert b"sandbox mode" not in done.stderr, script
