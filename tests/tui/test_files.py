import pytest

from tests.chat.test_files_out import png
from tests.tui.test_screen import opened


@pytest.mark.parametrize("path", ["local", "remote"])
def test_a_picture_is_drawn_and_saved_and_a_file_attached(rig, who, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "red.png").write_text("the person's own")
    (rig.directory / "red.png").write_bytes(png())
    with opened(rig, who, *(["--url", rig.link] if path == "remote" else [])) as terminal:
        terminal.shows("#1 idle")
        terminal.say("/file red.png")
        terminal.shows("/save", "▀" * 8)
        terminal.say("/save")
        terminal.shows("Saved")
        assert [(tmp_path / name).read_bytes() for name in ("red.png", "red-2.png")] == [
            b"the person's own",
            png(),
        ]
        terminal.say("/attach 'red.png' it's mine")
        terminal.shows("Heard: it's mine", "Attached file")
        terminal.say("/attach missing")
        terminal.shows("Not sent", "/attach missing")
