"""The part of the GitHub stand-in that has reviews and their line comments."""

import re
from collections import defaultdict
from functools import cached_property

from tests.trackers.github_issues import REPO, page
from tests.trackers.stand_in import at_once, now

_STATES = {"COMMENT": "commented", "REQUEST_CHANGES": "changes_requested", "APPROVE": "approved"}


class Reviews:
    routes = (
        (rf"GET {REPO}/pulls/(\d+)/reviews", "list_reviews"),
        (rf"POST {REPO}/pulls/(\d+)/reviews", "create_review"),
        (rf"PUT {REPO}/pulls/(\d+)/reviews/(\d+)/dismissals", "dismiss_review"),
        (rf"GET {REPO}/pulls/(\d+)/comments", "list_line_comments"),
        (rf"POST {REPO}/pulls/(\d+)/comments", "create_reply"),
        (rf"GET {REPO}/pulls/(\d+)/files", "list_files"),
    )

    @cached_property
    def line_comments(self):
        return defaultdict(list)

    @at_once
    def request_review(self, number, login, by="alice"):
        self.issues[number]["requested_reviewers"].append(user := {"login": login})
        self._note(
            number, "review_requested", by, None, review_requester={"login": by}, requested_reviewer=user
        )
        return self._delivery(number, "review_requested", by, requested_reviewer=user)

    @at_once
    def mark_ready(self, number, by="alice"):
        self.issues[number]["draft"] = False
        self._note(number, "ready_for_review", by, None)
        return self._delivery(number, "ready_for_review", by)

    @at_once
    def review(self, number, body, inline, state="commented", by="alice"):
        """Each of `inline` is a text for line 1 of README.md, or has the keys of a line comment."""
        review = {
            "id": next(self._ids),
            "body": body,
            "user": {"login": by},
            "state": state,
            "submitted_at": now(),
        }
        self.timelines[number].append(review | {"event": "reviewed", "body": body or None})
        self.issues[number]["updated_at"] = now()
        found = []
        for given in inline:
            comment = {"id": next(self._ids), "pull_request_review_id": review["id"], "user": {"login": by}}
            comment |= {"path": "README.md", "line": 1, "side": "RIGHT", "created_at": now()}
            comment |= {"body": given} if isinstance(given, str) else given
            comment |= self._place_in_diff(number, comment["path"], comment["line"]) or {}
            self.line_comments[number].append(comment)
            found.append(
                self._delivery(number, "created", by, "pull_request_review_comment", comment=comment)
            )
        return [*found, self._delivery(number, "submitted", by, "pull_request_review", review=review)]

    def reply(self, number, first, body, by="alice"):
        """A reply is a review of its own."""
        answer = {"path": first["path"], "line": first["line"], "in_reply_to_id": first["id"], "body": body}
        return self.review(number, None, [answer], by=by)

    def reviews_by_agent(self, number):
        reviews = (item for item in self.timelines[number] if item["event"] == "reviewed")
        return [review for review in reviews if review["user"]["login"] == self.login and review["body"]]

    def list_reviews(self, request, number):
        reviews = (item for item in self.timelines[number] if item["event"] == "reviewed")
        return page(request, list(map(_as_review, reviews)))

    def create_review(self, request, number):
        asked = request.json
        if asked["event"] != "COMMENT" and self.issues[number]["user"]["login"] == self.login:
            return 422, {
                "message": "Unprocessable Entity",
                "errors": ["Can not request changes on your own pull request"],
            }
        if not all(self._place_in_diff(number, one["path"], one["line"]) for one in asked["comments"]):
            return 422, {"message": "Unprocessable Entity", "errors": ["Line could not be resolved"]}
        self.review(number, asked["body"], asked["comments"], _STATES[asked["event"]], self.login)
        return 200, _as_review(self.timelines[number][-1])

    def dismiss_review(self, request, number, review_id):
        (review,) = (one for one in self.timelines[number] if one.get("id") == review_id)
        if review["state"] not in ("approved", "changes_requested"):
            return 422, {"message": "Validation Failed"}
        review["state"] = "dismissed"
        return 200, _as_review(review)

    def list_line_comments(self, request, number):
        return page(request, self.line_comments[number])

    def create_reply(self, request, number):
        for first in self.line_comments[number]:
            if first["id"] == request.json["in_reply_to"] and "in_reply_to_id" not in first:
                self.reply(number, first, request.json["body"], self.login)
                return 201, self.line_comments[number][-1]
        return 422, {"message": "Validation Failed"}

    def list_files(self, request, number):
        names = self._diff(number, "--name-only").splitlines()
        return page(request, [{"filename": name, "patch": self._patch(number, name)} for name in names])

    def _diff(self, number, *options):
        pull = self._current(number)
        return self.git("diff", f"{pull['base']['ref']}...{pull['head']['sha']}", *options)

    def _patch(self, number, path):
        return "".join(self._diff(number, "--", path).partition("@@")[1:])

    def _place_in_diff(self, number, path, line):
        """`position` counts the lines of the patch, and is not the line of the file."""
        lines, current, start = self._patch(number, path).splitlines(), 0, 0
        for position, text in enumerate(lines):
            if header := re.match(r"@@ \S+ \+(\d+)", text):
                current, start = int(header[1]) - 1, position
            elif not text.startswith("-") and (current := current + 1) == line:
                hunk, commit = "\n".join(lines[start : position + 1]), self.issues[number]["head"]["sha"]
                return {"position": position, "original_line": line, "diff_hunk": hunk, "commit_id": commit}
        return None


def _as_review(item):
    review = {key: value for key, value in item.items() if key != "event"}
    return review | {"state": item["state"].upper(), "body": item["body"] or ""}
