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


def test_the_file_tools_share_the_turns_tmp_with_its_commands(claude):
    claude.harness.configure(turn={"mode": "auto"})
    claude.replies(
        calling("write_file", path="/tmp/try/a.sh", content="echo first\n"),
        calling("bash", command="sh /tmp/try/a.sh > /tmp/b.txt; seq 50000"),
        calling("read_file", path="/tmp/b.txt"),
        calling("edit_file", path="/tmp/b.txt", old="first", new="second"),
        calling("read_file", path="/.harnessd/output/1.log", limit=3),
        calling("bash", command="cat /tmp/b.txt"),
        "Done.",
    )
    claude.start()
    claude.answer("Try it")
    written, _, read, edited, kept, after = claude.model.requests[-1].results
    assert "success" in written and "first" in read and "success" in edited, (written, read, edited)
    assert "3\t3" in kept and after.startswith("second"), (kept, after)
