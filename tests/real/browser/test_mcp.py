"""An MCP tool's approval on the page."""

from playwright.sync_api import expect

from tests.mcp_servers.using import NOTES, call
from tests.real.browser.pages import button, open_chat, say
from tests.web.rig import running


def test_the_prompt_shows_every_argument_as_text(page, name):
    with running("web") as rig:
        rig.harness.configure(mcp={"notes": {"command": NOTES}})
        rig.replies(call("notes__echo", text="milk", shelf="<b>3</b>"), "{{result}}")
        rig.start()
        open_chat(page, rig, name)
        say(page, "Go")
        expect(page.locator(".prompt")).to_contain_text("notes__echo")
        expect(page.locator(".prompt pre")).to_have_text('{"text": "milk",\n "shelf": "<b>3</b>"}')
        button(page, "Approve").click()
        expect(page.locator(".reply").last).to_contain_text("echo: milk")
        page.close()
