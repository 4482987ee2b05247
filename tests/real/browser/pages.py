"""What a person does on the page."""

from contextlib import contextmanager

from playwright.sync_api import expect

MARKUP = "<img src=x onerror=\"document.title='run'\"><script>document.title='run'</script><h1>big</h1>"


def open_chat(page, rig, name):
    page.goto(f"{rig.link}&participant={name}")
    expect(page.locator(".conversation").first).to_be_visible()


def box(page):
    return page.get_by_label("Message", exact=True)


def say(page, text):
    expect(box(page)).to_have_value("")
    box(page).fill(text)
    box(page).press("Enter")


def button(page, label):
    return page.get_by_role("button", name=label)


def middle(locator):
    place = locator.bounding_box()
    return place["x"] + place["width"] / 2, place["y"] + place["height"] / 2


def double_click(page, first, second):
    """The worst case: the first click brings up `second`, and the other falls right on that."""
    expect(first).to_be_enabled()
    with clock_stopped(page):
        for clicks, target in enumerate((first, second), 1):
            page.mouse.move(*middle(target))
            page.mouse.down(click_count=clicks)
            page.mouse.up(click_count=clicks)


@contextmanager
def clock_stopped(page):
    """So that a slow machine cannot make a second press late."""
    page.evaluate("{ const now = performance.now(); performance.now = () => now; } 0")
    yield
    page.evaluate("delete performance.now")


def sent_calls(page, *methods):
    """A list that gains the name of each such call that the page makes."""
    calls = []
    page.on(
        "request", lambda request: (name := request.url.rpartition("/")[2]) in methods and calls.append(name)
    )
    return calls
