"""Issues on GitHub, where an attached file is only a link in the text."""

import html
import re
from urllib.parse import quote, unquote

from harnessd.sources.api.forge_subjects import ForgeSubjects, Label, Text
from harnessd.sources.api.subjects import File
from harnessd.store.event import Event

_REST = r"(?:[\w-]+/)*[\w-][\w.%-]*"
_IMAGE_HOSTS = r"https://(?:private-)?user-images\.githubusercontent\.com/"
_SIGNED = re.compile(rf'src="({_IMAGE_HOSTS}{_REST}\?[^"]+)"')


class GitHubSubjects(ForgeSubjects):
    # With the token, a link could fetch a file of another repository, which the link's author cannot read.
    files_need_token = False

    def _files(self, event: Event, text: Text) -> tuple[File, ...]:
        """An image of a private repository can be fetched only by the signed address in the rendered text."""
        site = "https://github.com" if self.http.url == "https://api.github.com" else self.http.url
        folders = rf"(?:user-attachments|storage/user|{re.escape(event.repo or '')}/(?:assets|files))"
        pattern = rf"(?:{re.escape(site.removesuffix('/api/v3'))}/{folders}/|{_IMAGE_HOSTS}){_REST}"
        signed = [html.unescape(url) for url in _SIGNED.findall(text.body_html or "")]
        files = []
        for link in dict.fromkeys(found.rstrip(".") for found in re.findall(pattern, text.body or "")):
            name = link.rpartition("/")[2]
            files.append(File(unquote(name), next((url for url in signed if name in url), link)))
        return tuple(files)

    def _label_in_path(self, label: Label) -> str:
        return quote(label.name, "")

    def _comments(self, event: Event) -> str:
        return "pulls/comments" if event.on_line else "issues/comments"
