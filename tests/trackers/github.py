"""One repository as GitHub's documentation describes it: REST, webhooks and git over HTTP."""

import base64
import itertools
import os
import subprocess

from tests.events import deliveries
from tests.trackers.stand_in import StandIn, now

TOKEN = "github-token-for-tests"
REPO = "/repos/acme/widgets"
PAGE = 5  # small, so that every list has to be paged
GIT_ENVIRONMENT = {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class GitHub(StandIn):
    routes = (
        ("GET /user", "get_user"),
        ("GET /user/repos", "list_repositories"),
        (f"GET {REPO}", "get_repository"),
        (f"GET {REPO}/issues", "list_issues"),
        (rf"GET {REPO}/issues/(\d+)/timeline", "list_timeline"),
        (rf"GET {REPO}/issues/(\d+)/comments", "list_comments"),
        (rf"POST {REPO}/issues/(\d+)/comments", "create_comment"),
        (f"GET {REPO}/pulls", "list_pulls"),
        (f"POST {REPO}/pulls", "create_pull"),
        (rf"GET {REPO}/pulls/(\d+)", "get_pull"),
        (rf"PATCH {REPO}/pulls/(\d+)", "update_pull"),
        ("POST /graphql", "set_draft"),
        ("GET /users/agent-bot", "get_user"),
        (rf"GET {REPO}/pulls/(\d+)/reviews", "list_reviews"),
        (rf"GET {REPO}/pulls/(\d+)/reviews/(\d+)/comments", "list_review_comments"),
        (r"\w+ /acme/widgets\.git/.*", "serve_git"),
    )

    def __init__(self, folder):
        super().__init__()
        self.issues, self.timelines = {}, {}
        self._ids = itertools.count(1)
        self._folder, self._bare, self._clone = folder, folder / "acme/widgets.git", folder / "clone"
        self.repository = {"full_name": "acme/widgets", "html_url": f"{self.url}/acme/widgets"}
        self.repository |= {"default_branch": "main", "clone_url": f"{self.url}/acme/widgets.git"}
        self._bare.mkdir(parents=True)
        self.git("init", "--bare", "--initial-branch=main")
        self.git("clone", self._bare, self._clone)
        self.commit("main", "README.md", "Widgets\n", start=None)
        self.commit("main", "README.md", "Widgets\n\nWith a history.\n")

    # What people do. Each gives the delivery that announces it.

    def open_issue(self, body, by="alice", assignees=(), at=None, **more):
        number, at = next(self._ids), at or now()
        issue = {
            "number": number,
            "title": f"Issue {number}",
            "body": body,
            "state": "open",
            "user": {"login": by},
        }
        self.issues[number] = (
            issue | {"assignees": [], "labels": [], "created_at": at, "updated_at": at} | more
        )
        self.timelines[number] = []
        for login in assignees:
            self.assign(number, login, by, at)
        return number, self._delivery(number, "opened", by)

    def open_pull(self, body, branch, base="main", by="alice", **more):
        head = {"ref": branch, "sha": self.git("rev-parse", branch), "repo": self.repository}
        return self.open_issue(body, by, head=head, base={"ref": base}, merged=False, **more)

    def open_pull_from_fork(self, by):
        """Its commit is in the repository only under refs/pull."""
        self.commit("fork", "from-fork.txt", "")
        number, _ = self.open_pull("From a fork.", "fork", by=by)
        self.issues[number]["head"] |= {"ref": "main", "repo": {"full_name": f"{by}/widgets"}}
        self.git("update-ref", f"refs/pull/{number}/head", "fork")
        self.git("branch", "-D", "fork")
        return number

    def assign(self, number, login, by="alice", at=None):
        self.issues[number]["assignees"].append(user := {"login": login})
        self._note(number, "assigned", by, at, assignee=user)
        return self._delivery(number, "assigned", by, assignee=user)

    def comment(self, number, body, by="alice", at=None):
        comment = self._note(number, "commented", by, at, body=body, user={"login": by})
        payload = {"action": "created", "issue": self._as_issue(self.issues[number]), "comment": comment}
        return deliveries.github(
            "issue_comment", payload | {"repository": self.repository, "sender": {"login": by}}
        )

    def review(self, number, body, inline, state="commented"):
        review = self._note(
            number, "reviewed", "alice", None, body=body, user={"login": "alice"}, state=state
        )
        about = {"path": "README.md", "line": 1, "pull_request_review_id": review["id"]}
        review["inline"] = [{"id": next(self._ids), "body": text} | about for text in inline]
        found = [
            self._delivery(number, "created", "alice", "pull_request_review_comment", comment=one)
            for one in review["inline"]
        ]
        return [*found, self._delivery(number, "submitted", "alice", "pull_request_review", review=review)]

    def close(self, number, by="alice"):
        self.issues[number]["state"] = "closed"
        self._note(number, "closed", by, None)
        return self._delivery(number, "closed", by)

    def commit(self, branch, name, text, start="main"):
        if start:
            self.git("fetch", "origin", start, cwd=self._clone)
            self.git("checkout", "--detach", "FETCH_HEAD", cwd=self._clone)
        (self._clone / name).write_text(text)
        self.git("add", "--all", cwd=self._clone)
        self.git(
            "-c", "user.name=alice", "-c", "user.email=a@example.org", "commit", "-m", name, cwd=self._clone
        )
        self.git("push", "origin", f"HEAD:refs/heads/{branch}", cwd=self._clone)

    # What tests look at.

    def git(self, *arguments, cwd=None):
        options = {"cwd": cwd or self._bare, "env": GIT_ENVIRONMENT, "capture_output": True, "text": True}
        return subprocess.run(["git", *arguments], check=True, **options).stdout.strip()

    def answers(self, number):
        comments = [item for item in self.timelines[number] if item["event"] == "commented"]
        return [item["body"] for item in comments if item["user"]["login"] == "agent-bot"]

    def pulls_for(self, number):
        return [
            pull for pull in list(self.issues.values()) if "head" in pull and f"#{number}." in pull["body"]
        ]

    # The API.

    def refusal(self, request):
        basic = base64.b64encode(f"agent-bot:{TOKEN}".encode()).decode()
        known = request.headers["Authorization"] in (f"Bearer {TOKEN}", f"Basic {basic}")
        return None if known else (401, {"message": "Bad credentials"})

    def get_user(self, request):
        return 200, {"login": "agent-bot", "id": 7}

    def list_repositories(self, request):
        return _page(request, [self.repository])

    def get_repository(self, request):
        return 200, self.repository

    def list_issues(self, request):
        issues = [
            one for one in list(self.issues.values()) if one["updated_at"] >= request.query.get("since", "")
        ]
        return _page(request, [self._as_issue(issue) for issue in reversed(issues)])

    def list_timeline(self, request, number):
        return _page(request, self.timelines[number])

    def list_comments(self, request, number):
        return _page(request, [item for item in self.timelines[number] if item["event"] == "commented"])

    def create_comment(self, request, number):
        if len(request.json["body"]) > 65536:
            return 422, {"message": "Body is too long"}
        self.comment(number, request.json["body"], by="agent-bot")
        return 201, self.timelines[number][-1]

    def list_pulls(self, request):
        return _page(
            request, [one for one in list(self.issues.values()) if "head" in one and one["state"] == "open"]
        )

    def create_pull(self, request):
        asked = request.json
        if any(
            one["state"] == "open" and one.get("head", {}).get("ref") == asked["head"]
            for one in self.issues.values()
        ):
            return 422, {"message": "Validation Failed"}
        more = {"title": asked["title"], "draft": asked.get("draft", False)}
        number, _ = self.open_pull(asked["body"], asked["head"], asked["base"], "agent-bot", **more)
        self.issues[number]["node_id"] = f"PR_{number}"
        return 201, self.issues[number]

    def update_pull(self, request, number):
        self.issues[number] |= {key: request.json[key] for key in ("title", "body") if key in request.json}
        return 200, self.issues[number]

    def set_draft(self, request):
        """The two mutations of the GraphQL API that have no counterpart in REST."""
        changes = {"convertPullRequestToDraft": True, "markPullRequestReadyForReview": False}
        (name,) = (
            name for name in changes if f"{name}(input: {{pullRequestId: $id}})" in request.json["query"]
        )
        self.issues[int(request.json["variables"]["id"].removeprefix("PR_"))]["draft"] = changes[name]
        return 200, {"data": {name: {"clientMutationId": None}}}

    def get_pull(self, request, number):
        return 200, self.issues[number]

    def list_reviews(self, request, number):
        return _page(request, [item for item in self.timelines[number] if item["event"] == "reviewed"])

    def list_review_comments(self, request, number, review):
        return _page(request, next(item["inline"] for item in self.timelines[number] if item["id"] == review))

    def serve_git(self, request):
        variables = {
            "GIT_PROJECT_ROOT": str(self._folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "agent-bot",
            "REQUEST_METHOD": request.method,
            "PATH_INFO": request.path,
            "QUERY_STRING": request.query_string,
            "CONTENT_TYPE": request.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": request.headers.get("Content-Encoding", ""),
        }
        done = subprocess.run(
            ["git", "http-backend"], input=request.body, env=GIT_ENVIRONMENT | variables, capture_output=True
        )
        head, _, body = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), body, headers

    def _note(self, number, event, by, at, **more):
        item = {
            "id": next(self._ids),
            "event": event,
            "actor": {"login": by},
            "created_at": at or now(),
        } | more
        self.timelines[number].append(item)
        self.issues[number]["updated_at"] = item["created_at"]
        return item

    def _as_issue(self, issue):
        plain = {key: value for key, value in issue.items() if key not in ("head", "base", "merged")}
        return plain | ({"pull_request": {}} if "head" in issue else {})

    def _delivery(self, number, action, by, name=None, **more):
        issue = self.issues[number]
        usual, key = ("pull_request", "pull_request") if "head" in issue else ("issues", "issue")
        payload = {"action": action, key: issue, "repository": self.repository, "sender": {"login": by}}
        return deliveries.github(name or usual, payload | more)


def _page(request, items):
    page = int(request.query.get("page", 1))
    more = {"Link": f'<{request.path}?page={page + 1}>; rel="next"'} if len(items) > page * PAGE else {}
    return 200, items[(page - 1) * PAGE : page * PAGE], more
