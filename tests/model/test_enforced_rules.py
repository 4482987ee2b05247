"""The scripted model refuses what each provider refuses."""

import httpx2
import pytest

from harnessd.testing.model import Script

USER = {"role": "user", "content": "hello"}
CALL = {
    "role": "assistant",
    "tool_calls": [{"id": "abcdefghi", "function": {"name": "bash", "arguments": "{}"}}],
}
RESULT = {"role": "tool", "tool_call_id": "abcdefghi", "content": "ok"}
THOUGHT = {"role": "assistant", "content": [{"type": "thinking", "thinking": "hm", "signature": "forged"}]}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "bash", "input": {}}]}
CHAT = "chat/completions"


@pytest.mark.parametrize(
    ("provider", "path", "history", "complaint"),
    [
        ("kimi", CHAT, [{"role": "assistant", "content": ""}, USER], "must not be empty"),
        ("kimi", CHAT, [CALL, RESULT], "reasoning_content is missing"),
        ("deepseek", CHAT, [CALL, RESULT], "must be passed back"),
        ("gemini", CHAT, [CALL, RESULT], "thought_signature"),
        ("mistral", CHAT, [CALL, RESULT, USER], "after role 'tool'"),
        ("openai", CHAT, [], "max_completion_tokens"),
        ("ollama", CHAT, [{"role": "assistant"}], "must not be empty"),
        ("deepseek", CHAT, [{"role": "user", "content": "word " * 2000}], "maximum context length"),
        ("anthropic", "messages", [THOUGHT, USER], "bound to a different conversation"),
        ("anthropic", "messages", [USE, USER], "without `tool_result`"),
        ("anthropic", "messages", [{"role": "assistant", "content": " "}, USER], "non-empty"),
        ("openai", "responses", [{"type": "reasoning", "id": "rs_1"}], "not persisted"),
        (
            "openai",
            "responses",
            [{"type": "message", "id": "msg_1", "content": "Hi"}],
            "its required 'reasoning'",
        ),
        ("openai", "responses", [{"type": "function_call", "call_id": "a"}], "No tool output"),
    ],
)
def test_a_request_that_breaks_a_rule_is_refused(model, provider, path, history, complaint):
    model.script = Script(replies=["Hi"], enforce=provider, context_tokens=1000)
    body = {"model": "m", "max_tokens": 9, "input" if path == "responses" else "messages": [USER, *history]}
    headers = {"anthropic-version": "2023-06-01"}
    response = httpx2.post(f"{model.url}/v1/{path}", json=body, headers=headers, trust_env=False)
    assert response.status_code == 400 and complaint in response.json()["error"]["message"]
