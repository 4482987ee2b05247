"""Issues on Gitea and Forgejo."""

from urllib.parse import quote

from harnessd.sources.api.forge_subjects import ForgeSubjects, Label, Text
from harnessd.sources.api.http import unless_refused
from harnessd.sources.api.subjects import File
from harnessd.store.event import Event


class GiteaSubjects(ForgeSubjects):
    def _files(self, event: Event, text: Text) -> tuple[File, ...]:
        """Not those that the text links to, which may belong to a repository that its author cannot read."""
        root = self.http.url.removesuffix("/api/v1")
        return tuple(File(one.name, f"{root}/attachments/{quote(one.uuid, '')}") for one in text.assets or ())

    def _label_in_path(self, label: Label) -> str:
        return str(label.id)

    async def _labels(self, event: Event) -> list[Label]:
        labels = await super()._labels(event)
        with unless_refused():  # the owner is a person, or the token lacks read:organization
            labels += await self.http.pages(f"/orgs/{(event.repo or '').partition('/')[0]}/labels", Label)
        return labels
