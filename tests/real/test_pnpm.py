from tests.downloads.conftest import agent, authority  # noqa: F401
from tests.real import programs


def test_pnpm_keeps_its_store_in_the_cache_that_lasts(agent):  # noqa: F811
    folder = programs.npm("pnpm-12", "pnpm@12")
    agent.harness.configure(tools={"sandbox": {"read_only": [folder]}})
    agent.start()
    (path,) = agent.run(f"echo {{}} > package.json; {folder}/node_modules/.bin/pnpm store path")
    assert path.startswith("/tmp/home/.local/share/pnpm/store/")
