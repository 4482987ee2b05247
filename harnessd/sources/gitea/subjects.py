"""Issues on Gitea and Forgejo."""

from urllib.parse import quote

from msgspec import Struct

from harnessd.sources.api.forge_subjects import Asset, ForgeSubjects, Label, Text
from harnessd.sources.api.http import unless_refused
from harnessd.sources.api.pulls import repo_path
from harnessd.sources.api.reviews import LineComment
from harnessd.sources.api.subjects import File
from harnessd.sources.forge import Review
from harnessd.store.event import Event


class _Item(Struct):
    id: int
    type: str = ""
    review_id: int = 0


class _Team(Struct):
    permission: str = ""
    units_map: dict[str, str] | None = None

    def reads(self, unit: str) -> bool:
        return self.permission in ("owner", "admin") or (self.units_map or {}).get(unit, "none") != "none"


class GiteaSubjects(ForgeSubjects):
    def _files(self, event: Event, text: Text) -> tuple[File, ...]:
        """Not those that the text links to, which may belong to a repository that its author cannot read."""
        root = self.http.url.removesuffix("/api/v1")
        return tuple(File(one.name, f"{root}/attachments/{quote(one.uuid, '')}") for one in text.assets or ())

    async def readers_see_code(self, event: Event) -> bool:
        """A pull request shows its code to all who read it."""
        return event.is_pull or await self._all_who_read(event, "repo.issues", also="repo.code")

    async def _readers_see_both_kinds(self, event: Event) -> bool:
        own, other = ("repo.pulls", "repo.issues") if event.is_pull else ("repo.issues", "repo.pulls")
        return await self._all_who_read(event, own, also=other)

    async def _all_who_read(self, event: Event, unit: str, *, also: str) -> bool:
        """Only the teams of a private repository can be given one unit without another."""
        path = repo_path(event.repo)
        if await self.http.get(path, bool, under="private"):
            with unless_refused(405):  # its owner is a person
                teams = await self.http.get(f"{path}/teams", list[_Team])
                return all(team.reads(also) for team in teams if team.reads(unit))
        return True

    async def _as_text(self, event: Event, comment: LineComment) -> Text:
        """A line comment comes without its files, and each takes a request, so only one that links to some is asked."""
        return await self._with_files(event, comment.id) if "attachments/" in comment.text else Text()

    async def _summary_as_text(self, event: Event, number: int, review: Review) -> Text:
        """Likewise. Its files belong to a comment that only the timeline names."""
        if "attachments/" in (review.body or ""):
            path = f"{repo_path(event.repo)}/issues/{number}/timeline"
            for item in await self.http.pages(path, _Item, linked=False):
                if (item.type, item.review_id) == ("review", review.id):
                    return await self._with_files(event, item.id)
        return Text()

    async def _with_files(self, event: Event, comment: int) -> Text:
        with unless_refused():
            path = f"{repo_path(event.repo)}/issues/comments/{comment}/assets"
            return Text(assets=await self.http.get(path, list[Asset]))
        return Text()

    def _label_in_path(self, label: Label) -> str:
        return str(label.id)

    async def _labels(self, event: Event) -> list[Label]:
        labels = await super()._labels(event)
        with unless_refused():  # the owner is a person, or the token lacks read:organization
            labels += await self.http.pages(f"/orgs/{(event.repo or '').partition('/')[0]}/labels", Label)
        return labels
