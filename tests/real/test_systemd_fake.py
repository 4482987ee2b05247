"""The fake's decoder and control port, under its hardened unit."""

import base64
import json

from tests.real.installed import request
from tests.support import wait_until
from tests.telegram_fake.driver import multipart
from tests.telegram_fake.samples import picture, video

CONTROL = 'control_listen = "127.0.0.1:8113"\ncontrol_token = "credential:gitea-secret"\n'
FORM = {"Content-Type": "multipart/form-data; boundary=BOUNDARY"}


def test_uploads_are_decoded_and_the_control_port_takes_a_credential(system):
    system.set_up(more=CONTROL)
    wait_until(lambda: system.show("telegram-fake", "ActiveState") == "active", "the fake to start uncalled")
    token = {"Authorization": "Bearer " + system.run("cat /etc/credstore/gitea-secret").strip()}
    gif = multipart({"chat_id": 1000, "animation": ("a.gif", picture(64, 48, "GIF", frames=4))})
    clip = json.dumps(
        {"data": base64.b64encode(video(640, 360, 3)).decode(), "name": "a.mp4", "kind": "video"}
    )
    with system.container.threads() as pool:

        def ask(*arguments):
            return pool.submit(request, *arguments).result()

        assert ask(8113, "/health").status == 200
        assert ask(8113, "/SendFile", clip).status == 401
        assert ask(8113, "/SendFile", clip, token).status == 200
        animation = ask(8111, "/bot5:a-bot/sendAnimation", gif, FORM).json["result"]["animation"]
        (update,) = ask(8111, "/bot5:a-bot/getUpdates").json["result"]
    assert (animation["mime_type"], animation["duration"]) == ("video/mp4", 2)
    sent = update["message"]["video"]
    assert (sent["width"], sent["duration"], sent["thumbnail"]["height"]) == (640, 3, 180)
