"""A person's clone of a repository on the real Gitea."""

import subprocess

from harnessd.testing.scenario.forge import GIT_ENVIRONMENT


class Clone:
    def __init__(self, gitea, repo, folder):
        self.folder = folder
        self.url = f"{gitea.url}/{repo.removeprefix('/repos/')}.git"
        settings = {"user.name": "alice", "user.email": "alice@example.org", "init.defaultBranch": "main"}
        settings["http.extraHeader"] = f"Authorization: token {gitea.tokens['alice']}"
        self._options = [word for key, value in settings.items() for word in ("-c", f"{key}={value}")]
        folder.mkdir()
        self.git("clone", self.url, ".")

    def git(self, *arguments, **options):
        command = ["git", *self._options, *map(str, arguments)]
        done = subprocess.run(command, cwd=self.folder, env=GIT_ENVIRONMENT, capture_output=True, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode().strip()

    def push(self, files, message="Change files", branch="main"):
        """Commits exactly these bytes."""
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(text.encode())
        self.git("add", *files)
        self.git("commit", "-m", message)
        self.git("push", "origin", f"HEAD:refs/heads/{branch}")

    def changed_by(self, pull):
        self.git("fetch", "origin")
        return self.git("diff", "--name-only", f"origin/main...origin/{pull['head']['ref']}").split()
