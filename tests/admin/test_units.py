"""The text of units and drop-ins. tests/real runs them."""

from pathlib import Path

import pytest

from harnessd.admin import daemons, drift, drop_ins, installation, units
from harnessd.admin.scope import system_scope
from harnessd.conductor import daemon as conductor
from harnessd.config import SecretRef, load_config
from harnessd.errors import ConfigError

SECRETS = """
[llm]
base_url = "http://127.0.0.1:1"
key = "env:MODEL_KEY"
[events.gitea]
secret = "credential:hook"
url = "http://127.0.0.1:2"
token = "file:/etc/harnessd/gitea.token"
[intake]
url = "http://127.0.0.1:3"
key = "credential:intake"
"""


@pytest.fixture
def scope(tmp_path):
    return system_scope()._replace(
        config=tmp_path / "harness.toml", units=tmp_path / "lib", drop_ins=tmp_path / "etc"
    )


def configured(scope, text):
    scope.config.write_text(text)
    return load_config(scope.config)


def test_each_unit_is_handed_only_the_secrets_that_it_uses(scope):
    rendered = drop_ins.render(configured(scope, SECRETS), scope)
    handed = {}
    for name in ("events", "conductor", "once", "telegram-fake", "web"):
        lines = rendered[f"harnessd-{name}.service"].splitlines()
        handed[name] = [
            line.split(":")[-1].split("=")[-1] for line in lines if line.startswith("LoadCredential")
        ]
        handed[name] += ["MODEL_KEY"] * ("UnsetEnvironment=MODEL_KEY" not in lines)
    assert handed == {
        "events": ["hook"],
        "conductor": ["/etc/harnessd/gitea.token", "MODEL_KEY"],
        "once": ["intake", "MODEL_KEY"],
        "telegram-fake": [],
        "web": [],
    }


@pytest.mark.parametrize(
    "redmine",
    [
        "",
        'events.redmine = { secret = "literal:hook" }',
        'events.redmine = { url = "http://127.0.0.1:3" }',
        'events.redmine = { url = "http://127.0.0.1:4" }',
        'events.redmine = { url = "http://127.0.0.1:3", token = "literal:token" }',
    ],
)
def test_the_conductor_is_handed_the_very_secrets_that_it_resolves(scope, monkeypatch, redmine):
    resolved = set()
    monkeypatch.setattr(SecretRef, "resolve", lambda secret: resolved.add(secret.where) or "1:value")
    config = configured(scope, f'telegram.token = "env:BOT"\n{redmine}{SECRETS}')
    conductor.prepare(config)
    assert {secret.where for secret in daemons.secrets_of("conductor", config)} == resolved


@pytest.mark.parametrize(
    ("listen", "stream"), [(":80", "80"), ("localhost:81", "127.0.0.1:81"), ("[::1]:82", "[::1]:82")]
)
def test_listen_replaces_the_shipped_address(scope, listen, stream):
    rendered = drop_ins.render(configured(scope, f'events.listen = "{listen}"'), scope)
    assert f"ListenStream=\nListenStream={stream}\n" in rendered["harnessd-events.socket"]


def test_a_path_stays_one_word_of_a_unit(scope):
    rendered = drop_ins.render(configured(scope, 'turn.dirs = ["/srv/100% mine"]'), scope)
    assert 'BindPaths="-/srv/100%% mine"\n' in rendered["harnessd-conductor.service"]
    for directory in (r"/srv/a\nUser=root", "/srv/a:/etc", r"/srv/a\""):
        with pytest.raises(ConfigError, match="a unit cannot name"):
            drop_ins.render(configured(scope, f'turn.dirs = ["{directory}"]'), scope)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ('events.listen = ":4200"', "[events] listen"),
        ('turn.dirs = ["/srv/site"]', "[turn] dirs"),
        ('telegram.token = "credential:bot"', "secrets of conductor"),
        ("[web]", "daemons"),
        ("turn.max_rounds = 3", None),
    ],
)
def test_drift_names_what_only_new_drop_ins_can_change(scope, change, named):
    installation.place_files(units.files(configured(scope, ""), scope, Path("/opt/bin/harnessd")))
    found = drift.differences(configured(scope, change), scope)
    assert [difference.partition(":")[0] for difference in found] == ([named] if named else [])


def test_a_users_units_need_no_privilege(scope):
    for name in units.names():
        text = units.render(name, scope._replace(name="user"), Path("/opt/bin/harnessd"))
        assert not [
            word for word in ("User=", "Group=", "\nProtect", "multi-user", "=system\n") if word in text
        ]


def test_uninstalling_removes_our_links_and_not_those_of_pipx(tmp_path, scope):
    folders = {"programs": tmp_path / "bin", "share": tmp_path / "share", "manager_socket": tmp_path / "none"}
    scope, program = scope._replace(name="user", **folders), tmp_path / "venv/harnessd"
    scope.programs.mkdir()
    (scope.programs / "harnessd").symlink_to(program)
    installation.link_programs(scope, program)
    assert (scope.programs / "harnessctl").resolve() == program.with_name("harnessctl")
    installation.remove(scope, program)
    assert [link.name for link in scope.programs.iterdir()] == ["harnessd"]
