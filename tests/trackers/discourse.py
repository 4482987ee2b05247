"""A forum as Discourse's API documentation and source describe it."""

import itertools
import re
from urllib.parse import parse_qs

from tests.events import deliveries
from tests.trackers.stand_in import StandIn, now

KEY = "discourse-key-for-tests"
PUBLIC_NAME = "https://forum.example.org"


class Discourse(StandIn):
    """Its key is one for all users, so each request must name one."""

    routes = (
        (r"GET /session/current\.json", "get_session"),
        (r"GET /(posts|private-posts)\.json", "list_latest"),
        (r"POST /posts\.json", "create_post"),
        (r"GET /t/(\d+)\.json", "get_topic"),
        (r"GET /t/(\d+)/posts\.json", "get_posts"),
    )

    def __init__(self):
        super().__init__()
        self.posts = []
        self.may_whisper = True
        self._ids = itertools.count(1)

    def new_topic(self):
        return next(self._ids)

    def write(self, topic, raw, by="bob", whisper=False, message=False, forum=PUBLIC_NAME, **more):
        """Gives the delivery that announces the post."""
        post = {"id": next(self._ids), "topic_id": topic, "topic_title": f"Topic {topic}", "username": by}
        post |= {
            "post_number": len(self._of(topic)) + 1,
            "post_type": 4 if whisper else 1,
            "created_at": now(),
        }
        post |= {
            "raw": raw,
            "cooked": f"<p>{raw}</p>",
            "topic_archetype": "private_message" if message else "regular",
        }
        self.posts.append(post | more)
        return deliveries.discourse("post_created", {"post": self.posts[-1]}, forum)

    def answers(self, topic):
        return [post for post in self._of(topic) if post["username"] == "agent-bot"]

    def refusal(self, request):
        known = (request.headers["Api-Key"], request.headers["Api-Username"]) == (KEY, "agent-bot")
        return None if known else (403, {"errors": ["The API username or key is invalid."]})

    def get_session(self, request):
        return 200, {"current_user": {"id": 5, "username": "agent-bot", "whisperer": self.may_whisper}}

    def list_latest(self, request, which):
        archetype, root = (
            ("regular", "latest_posts") if which == "posts" else ("private_message", "private_posts")
        )
        before = int(request.query.get("before", 2**31))
        posts = [post for post in self.posts if post["topic_archetype"] == archetype and post["id"] < before]
        return 200, {root: posts[::-1][:5]}

    def create_post(self, request):
        asked = request.json
        if not 20 <= len(re.sub("<!--.*?-->", "", asked["raw"]).strip()) <= 32000:
            return 422, {"errors": ["Body is too short or too long"]}
        answered = {"reply_to_post_number": asked.get("reply_to_post_number")}
        self.write(asked["topic_id"], asked["raw"], "agent-bot", asked.get("whisper") == "true", **answered)
        return 200, self.posts[-1]

    def get_topic(self, request, topic):
        cooked = [{key: value for key, value in post.items() if key != "raw"} for post in self._of(topic)]
        return 200, {"post_stream": {"posts": cooked[:20], "stream": [post["id"] for post in cooked]}}

    def get_posts(self, request, topic):
        wanted = parse_qs(request.query_string)["post_ids[]"]
        return 200, {
            "post_stream": {"posts": [post for post in self._of(topic) if str(post["id"]) in wanted]}
        }

    def _of(self, topic):
        return [post for post in self.posts if post["topic_id"] == topic]
