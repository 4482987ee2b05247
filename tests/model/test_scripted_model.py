import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest

from harnessd.errors import ConfigError
from harnessd.testing.model import Call, Reply, Rule, ScriptedModel, load_script

HARNESSD = str(Path(sys.executable).with_name("harnessd"))


def post(url, *messages):
    messages = [{"role": "user", "content": m} if isinstance(m, str) else m for m in messages]
    return httpx2.post(f"{url}/v1/chat/completions", json={"model": "m", "messages": messages}, timeout=60)


def say(url, *messages):
    return post(url, *messages).json()["choices"][0]["message"]


def test_a_plain_list_answers_in_order_and_its_last_reply_repeats(model):
    model.script = ["one", Reply("two", times=2), "three"]
    assert [say(model.url, "hi")["content"] for _ in range(5)] == ["one", "two", "two", "three", "three"]


def test_a_rule_answers_by_the_rounds_since_the_last_user_message(model):
    model.script = [
        Rule(regex=r"run (\w+)", replies=[Reply(bash="{{1}} -l"), "Got {{result}} for {{prompt}}"])
    ]
    first = say(model.url, "earlier", {"role": "assistant", "content": "yes"}, "run ls")
    assert json.loads(first["tool_calls"][0]["function"]["arguments"]) == {"command": "ls -l"}
    result = {"role": "tool", "tool_call_id": first["tool_calls"][0]["id"], "content": "a.txt"}
    for _ in range(2):
        assert say(model.url, "run ls", first, result)["content"] == "Got a.txt for run ls"


def test_a_failure_with_times_drops_out_of_its_rule(model):
    model.script = [Rule(match="HELLO", replies=[Reply(status=503, times=2), "up"])]
    assert [post(model.url, "well, hello").status_code for _ in range(3)] == [503, 503, 200]


def test_a_prompt_that_no_rule_answers_is_named(model):
    model.script = [Rule(match="deploy", replies=["ok"])]
    assert 'answers "hello"' in post(model.url, "hello").json()["error"]["message"]


def test_a_quoted_prompt_is_only_text(model):
    model.script = ["{{prompt}}"]
    assert say(model.url, "{{hold}} {{result}}")["content"] == "{{hold}} {{result}}"


def test_a_call_without_its_result_is_refused(model):
    model.script = [Reply(bash="ls")]
    assert post(model.url, "hi", say(model.url, "hi"), "and now?").status_code == 400


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b'{"model": "m"}', b'{"a":' + b"[" * 100_000])
def test_a_malformed_request_is_a_400(model, body):
    assert httpx2.post(f"{model.url}/chat/completions", content=body).status_code == 400


def test_a_hold_can_be_released_over_http(model):
    model.script = ["a {{hold:here}}b"]
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(say, model.url, "hi")
        model.wait_for_hold("here")
        assert not answer.done()
        httpx2.post(f"{model.url}/release/here")
        assert answer.result()["content"] == "a b"
    assert [r["prompt"] for r in httpx2.get(f"{model.url}/requests").json()] == ["hi"]


def test_closing_the_server_ends_held_streams():
    with ThreadPoolExecutor() as pool:
        with ScriptedModel(["{{hold}}"]) as model:
            answer = pool.submit(say, model.url, "hi")
            assert model.wait_for_request(match="hi").step == 0
        assert isinstance(answer.exception(), httpx2.TransportError)


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("", "no reply"),
        ("[[reply]\n", "as TOML"),
        ('[[reply]]\ntxet = "a"', "Did you mean `text`"),
        ('[[on]]\nmatches = "a"', "Did you mean `match`"),
        ('[[on]]\nmatch = "a"', "rule 1 has no reply"),
        ('[[on]]\nregex = "("\nreply = ["a"]', "bad regex"),
        ("[[reply]]\ndelay = -1", r"reply\[0\].delay"),
        (Path("/nonexistent/script.toml"), "Cannot read"),
    ],
)
def test_a_bad_script_is_explained(script, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load_script(script)


def test_the_scripts_in_the_manual_load():
    manual = (Path(__file__).parents[2] / "docs/fake-model.md").read_text()
    scripts = re.findall(r"```toml\n(.*?)```", manual, re.DOTALL)
    assert scripts
    assert all(load_script(script) for script in scripts)


def test_the_command_serves_a_file_with_a_bom_until_it_is_stopped(tmp_path):
    script = tmp_path / "script.toml"
    script.write_bytes(b'\xef\xbb\xbf[[reply]]\r\ntext = "Hello"\r\n')
    command = [HARNESSD, "fake-model", script, "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert say(process.stdout.readline().split()[-1], "hi")["content"] == "Hello"
        finally:
            process.terminate()
    assert process.returncode == 0


def test_the_same_script_serves_anthropics_api_with_claudes_tools(model):
    edit = Call("edit_file", {"path": "a", "old": "b", "new": "c"})
    model.script = [Rule("fix", replies=[Reply(bash="ls", calls=[edit]), "Got {{result}}"])]

    def ask(*messages):
        body = {"model": "m", "messages": messages, "tools": [{"name": "Bash"}, {"name": "Edit"}]}
        return httpx2.post(f"{model.url}/v1/messages?beta=true", json=body).json()

    user = {"role": "user", "content": [{"text": "fix it"}, {"text": "<system-reminder>x</system-reminder>"}]}
    first = ask(user, {"role": "system", "content": "Today is Friday"})
    assert [(block["name"], block["input"]) for block in first["content"]] == [
        ("Bash", {"command": "ls"}),
        ("Edit", {"file_path": "a", "old_string": "b", "new_string": "c"}),
    ]
    result = {"role": "user", "content": [{"type": "tool_result", "content": [{"text": "done"}]}]}
    assert ask(user, first, result)["content"] == [{"type": "text", "text": "Got done"}]
