"""How the client reads a service's refusals and rate limits."""

import time
from contextlib import aclosing

import pytest
import pytest_asyncio

from harnessd.sources.api.http import Http, ServiceError
from tests.trackers.github import TOKEN, GitHub

pytestmark = pytest.mark.asyncio


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with GitHub(tmp_path_factory.mktemp("github")) as hub:
        yield hub


@pytest_asyncio.fixture
async def http(hub):
    async with aclosing(Http(hub.url, {"Authorization": f"Bearer {TOKEN}"}, "token")) as http:
        yield http


async def refusal(http):
    with pytest.raises(ServiceError) as caught:
        await http.send("GET", "/user")
    return caught.value


@pytest.mark.parametrize(
    ("status", "message", "headers", "seconds"),
    [
        (429, "Slow down", lambda: {"Retry-After": 90}, 90),
        (403, "", lambda: {"X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 900}, 900),
        (403, "You have exceeded a secondary rate limit.", lambda: {"X-RateLimit-Remaining": 4000}, 60),
    ],
)
async def test_a_rate_limit_passes_and_nothing_is_sent_until_then(
    hub, http, status, message, headers, seconds
):
    hub.faults["GET /user"] = (status, {"message": message}, headers())
    first, sent = await refusal(http), len(hub.requests)
    second = await refusal(http)
    assert (first.permanent, second.permanent, len(hub.requests)) == (False, False, sent)
    assert seconds - 30 < second.retry_after <= first.retry_after < seconds + 30


@pytest.mark.parametrize(("status", "in_doubt"), [(504, True), (503, False), (422, False)])
async def test_a_request_that_a_proxy_gave_up_on_may_yet_take_effect(hub, http, status, in_doubt):
    hub.faults["GET /user"] = (status, {})
    assert bool((await refusal(http)).in_doubt) == in_doubt


async def test_a_redirect_is_not_followed_with_the_token(hub, http):
    hub.faults["GET /user"] = (301, {}, {"Location": f"{hub.url}/elsewhere"})
    assert "moved" in str(await refusal(http))
    assert hub.count("GET /elsewhere") == 0
