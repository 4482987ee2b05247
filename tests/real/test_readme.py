"""The README's commands, in a fresh clone, in the order in which a newcomer meets them."""

import os
import re
import subprocess
import sys

from tests.real.programs import apt
from tests.support import REPOSITORY
from tests.test_demo import assert_tells_the_story

README = (REPOSITORY / "README.md").read_text()
# The model of the README's config, on its own port. The FIFO says when it listens.
MODEL = """
echo '[[reply]]
text = "I am a script."' > ~/model.toml
mkfifo ~/listening
harnessd fake-model ~/model.toml > ~/listening &
exec 3< ~/listening; read -r _ <&3
mkdir -p ~/.config/harnessd
mv ~/harness.toml ~/.config/harnessd/
"""


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", README, re.DOTALL | re.MULTILINE)


def test_the_readmes_commands_work(tmp_path):
    apt("curl", "iproute2")
    clone, home = tmp_path / "clone", tmp_path / "home"
    subprocess.run(["git", "clone", "-q", REPOSITORY, clone], check=True)
    home.mkdir()
    first, bot, agent = blocks("sh")
    (home / "harness.toml").write_text(*blocks("toml"))

    demo, test = (line.partition("#")[0].split() for line in first.splitlines())
    assert " ".join(test) in (REPOSITORY / ".ci/run").read_text().splitlines()
    done = subprocess.run([*demo, f"PYTHON={sys.executable}"], cwd=clone, capture_output=True, text=True)
    assert_tells_the_story(done)

    # Namespaces of its own, as the README's ports are fixed, and so that nothing is left running.
    alone = ["unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]
    done = subprocess.run(
        [*alone, "bash", "-ec", f"ip link set lo up\n{bot}{MODEL}{agent}"],
        cwd=clone,
        env={"PATH": os.environ["PATH"], "HOME": str(home)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    for shown in ("How much is the tea?", "is reserved", "I am a script.", "Report: ", "\ndeny\n"):
        assert shown in done.stdout
