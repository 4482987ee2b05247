import base64

from tests.real.claude_code.program import calling


def test_read_reaches_an_upload_outside_the_shared_directory_for_its_conversation_alone(claude):
    file = {"name": "a.txt", "mime_type": "text/plain", "data": base64.b64encode(b"the kettle").decode()}
    claude.start()
    claude.finished(claude.say("Keep this", files=[file]))
    (path,) = claude.harness.state_dir.glob("work/*/uploads/*a.txt")
    claude.replies(calling("read_file", path=str(path)), "{{result}}")
    assert "the kettle" in claude.answer("Read it")
    assert "the kettle" not in claude.answer("Read it", "bob")
