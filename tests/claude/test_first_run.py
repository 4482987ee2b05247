import json

from harnessd.runtimes.claude.first_run import answer_in_advance

KEPT = {"oauthAccount": {"id": 1}, "projects": {"/srv/site": {"lastCost": 2}, "/srv/other": {}}}


def answered(login):
    (login / ".claude.json").write_text(json.dumps(KEPT))
    answer_in_advance(login, "", "/srv/site")
    return json.loads((login / ".claude.json").read_text())


def test_only_the_panes_directory_is_trusted_and_the_rest_is_kept(tmp_path):
    projects = {"/srv/site": {"lastCost": 2, "hasTrustDialogAccepted": True}, "/srv/other": {}}
    assert answered(tmp_path) == KEPT | {"hasCompletedOnboarding": True, "projects": projects}
    assert [path.name for path in tmp_path.iterdir()] == [".claude.json"]


def test_while_claude_writes_the_file_trust_is_left_to_its_dialog(tmp_path):
    (lock := tmp_path / ".claude.json.lock").mkdir()
    assert answered(tmp_path)["projects"] == KEPT["projects"]
    assert lock.exists()
