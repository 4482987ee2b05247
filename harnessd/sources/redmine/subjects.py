"""Redmine's issues, as the agent reads and changes them. An issue's category serves as its one label."""

from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import replace

from harnessd.sources.api.base import iso
from harnessd.sources.api.http import unless_refused
from harnessd.sources.api.subjects import File, Remark, Subject, Subjects, known_labels, refusal
from harnessd.sources.api.writes import NewIssue, Reply, Update
from harnessd.sources.redmine.webhooks import Issue, Named
from harnessd.store.event import Event

if TYPE_CHECKING:
    from harnessd.sources.redmine.api import RedmineApi

_BUILT_IN_ROLES = (1, 2)  # of those who are no members, and of visitors
_PAGE = 100


class _Attachment(Struct):
    id: int
    filename: str = ""


class _Issue(Issue):
    is_private: bool = False
    attachments: list[_Attachment] = []
    allowed_statuses: list[Named] | None = None


class _Project(Struct):
    is_public: bool = True
    issue_categories: list[Named] = []


class _Member(Struct):
    roles: list[Named] = []


class _Role(Struct):
    issues_visibility: str = "own"
    permissions: list[str] = []


class RedmineSubjects(Subjects):
    has_reactions = False

    def __init__(self, api: "RedmineApi", roles_see_all_trackers: bool) -> None:
        super().__init__(api.http)
        self._api = api
        self._roles_see_all_trackers = roles_see_all_trackers

    async def read(self, event: Event, number: int) -> Subject:
        own = await self._issue(event.number)
        issue = own if number == event.number else await self._other(own, number)
        files = {
            str(one.id): File(one.filename, f"{self.http.url}/attachments/download/{one.id}")
            for one in issue.attachments
        }
        remarks = []
        for journal in sorted(issue.journals, key=lambda journal: journal.id or 0):
            added = [one.name for one in journal.details or () if one.property == "attachment"]
            attached = tuple(files.pop(name) for name in added if name in files)
            if (journal.notes or attached) and (event.private or journal.private_notes is False):
                remark = await self._remark(journal.user, journal.created_on, journal.notes, attached)
                remarks.append(
                    replace(remark, about="private note", private=True) if journal.private_notes else remark
                )
        first = await self._remark(issue.author, issue.created_on, issue.description, tuple(files.values()))
        labels = [label.name for label in (issue.tracker, issue.category) if label]
        return Subject(
            issue.subject or "", issue.status.name if issue.status else "", labels, [first, *remarks]
        )

    async def update(self, event: Event, update: Update) -> None:
        issue = await self._issue(event.number)
        wanted: dict[str, int | None] = {}
        if update.add_labels or update.remove_labels:
            categories = {one.name: one.id for one in (await self._project(issue)).issue_categories}
            added, removed = (
                known_labels(names, categories) for names in (update.add_labels, update.remove_labels)
            )
            if len(added) > 1:
                raise refusal("an issue in Redmine has one label, its category")
            if added or (issue.category and issue.category.name in removed):
                wanted["category"] = categories[added[0]] if added else None
        if update.state:
            statuses = await self.http.get("/issue_statuses.json", list[Named], under="issue_statuses")
            fitting = [one.id for one in statuses if bool(one.is_closed) == (update.state == "closed")]
            allowed = [
                one.id for one in (statuses if issue.allowed_statuses is None else issue.allowed_statuses)
            ]
            if _id(issue.status) not in fitting:
                wanted["status"] = next((one for one in fitting if one in allowed), None)
                if not wanted["status"]:
                    raise refusal(f"the workflow lets the agent's role set no {update.state} status here")
        if wanted:
            fields = {f"{name}_id": value or "" for name, value in wanted.items()}
            await self.http.send("PUT", f"/issues/{issue.id}.json", body={"issue": fields})
            # Redmine answers 204 even to a change that it ignores.
            after = await self._issue(issue.id)
            if ignored := [name for name, value in wanted.items() if _id(getattr(after, name)) != value]:
                raise refusal(f"the agent's role may not change the issue's {' and '.join(ignored)}")

    async def open(self, reply: Reply, issue: NewIssue) -> int:
        own = await self._issue(reply.to.number)
        if own.is_private:
            raise refusal("this issue is private, and a new one would have more readers")
        project = _id(own.project)
        query = {"project_id": project, "author_id": "me", "status_id": "*", "limit": _PAGE}
        query["created_on"] = f">={iso(issue.since)}"
        for earlier in await self.http.get("/issues.json", list[Issue], query, under="issues"):
            if reply.is_in(earlier.description):
                return earlier.id
        fields = {"project_id": project, "tracker_id": _id(own.tracker), "subject": issue.title}
        response = await self.http.send(
            "POST", "/issues.json", body={"issue": fields | {"description": signed(reply)}}
        )
        return self.http.decode(response, Issue, under="issue").id

    async def can_edit(self, event: Event) -> bool:
        return await self._api.may(
            await self._issue(event.number), "edit_own_issue_notes", "edit_issue_notes"
        )

    async def find(self, reply: Reply) -> list[int]:
        journals = (await self._issue(reply.to.number)).journals
        return [
            one.id or 0 for one in journals if reply.is_in(one.notes) and self.http.is_own("", _id(one.user))
        ]

    async def edit(self, reply: Reply, comment: int) -> None:
        """Redmine removes a note that is left with no text."""
        notes = reply.text and signed(reply)
        await self.http.send("PUT", f"/journals/{comment}.json", body={"journal": {"notes": notes}})

    async def _issue(self, number: int | None) -> _Issue:
        with unless_refused(403, 404):
            query = {"include": "journals,attachments,allowed_statuses"}
            return await self.http.get(f"/issues/{number}.json", _Issue, query, under="issue")
        raise _hidden(number)

    async def _other(self, own: _Issue, number: int) -> _Issue:
        if not await self._all_see_all_issues(own):
            raise refusal(
                "some readers of this project see only their own issues, so no other can be read here"
            )
        issue = await self._issue(number)
        if issue.is_private or _id(issue.project) != _id(own.project):
            raise _hidden(number)
        # A role can be limited to some trackers, and the API does not say which are.
        same_readers = self._roles_see_all_trackers or _id(issue.tracker) == _id(own.tracker)
        if not (same_readers or await self._visitors_see(number)):
            raise _hidden(number)
        return issue

    async def _visitors_see(self, number: int) -> bool:
        with unless_refused():
            return bool(await self.http.get_as_visitor(f"/issues/{number}.json", Issue, under="issue"))
        return False

    async def _all_see_all_issues(self, issue: Issue) -> bool:
        role_ids = set[int | None](_BUILT_IN_ROLES if (await self._project(issue)).is_public else ())
        path, offset = f"/projects/{_id(issue.project)}/memberships.json", 0
        while page := await self.http.get(
            path, list[_Member], {"limit": _PAGE, "offset": offset}, under="memberships"
        ):
            role_ids.update(role.id for member in page for role in member.roles)
            offset += len(page)
        roles = [await self.http.get(f"/roles/{role}.json", _Role, under="role") for role in role_ids]
        return not any(
            role.issues_visibility == "own" and "view_issues" in role.permissions for role in roles
        )

    async def _project(self, issue: Issue) -> _Project:
        path = f"/projects/{_id(issue.project)}.json"
        return await self.http.get(path, _Project, {"include": "issue_categories"}, under="project")

    async def _remark(
        self, user: Named | None, time: str | None, text: str | None, files: tuple[File, ...]
    ) -> Remark:
        user_id = str(_id(user) or "")
        login = await self._api.login_of(user_id) if user_id else ""
        return Remark(login=login, user_id=user_id, time=time or "", text=text or "", files=files)


def signed(reply: Reply) -> str:
    return f"{reply.text}\n\n({reply.signature})"


def _id(named: Named | None) -> int | None:
    return named.id if named else None


def _hidden(number: int | None) -> Exception:
    """The same for an issue that is missing and one that is withheld, as its existence may be a secret too."""
    return refusal(f"this project has no issue {number} that all its readers may see")
