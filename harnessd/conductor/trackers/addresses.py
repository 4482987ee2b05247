"""Shows an answer's addresses as code, for a service that fetches every link: an address can carry data out."""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from harnessd.conductor.engine.embeds import fenced

# Discourse also links a bare host name that ends in one of these, its default markdown_linkify_tlds.
_ENDINGS = "com|net|org|io|onion|co|tv|ru|cn|us|uk|me|de|fr|fi|gov"
_ADDRESS = re.compile(rf"//\S|[^\s.]\.(?:(?:{_ENDINGS})(?![a-z0-9])|[a-z]{{2,24}}/)", re.IGNORECASE)
_LINK = re.compile(r"!?\[([^\[\]]*)\]\(([^\s()]+)\)")
_AUTOLINK = re.compile(r"<([^\s<>]+)>")
_CODE_OR_WORD = re.compile(r"``[^`]+``|`[^`]+`|[^\s`()\[\]<>|*\"]+")
_BBCODE_LINK = re.compile(r"\[url[\]=]", re.IGNORECASE)
_BBCODE_END = re.compile(r"\[/[a-z]+\]", re.IGNORECASE)
_parser = MarkdownIt("commonmark", {"html": False}).enable("table")


def without_links(markdown: str) -> str:
    """Links within the site stay. If a link outlasts the rewriting, all of the text becomes a code block."""
    # BBCode can end what Markdown takes for code, so with it there is no telling which addresses are safe.
    if _BBCODE_END.search(markdown) and (_ADDRESS.search(markdown) or re.search(r"\][(:]", markdown)):
        return fenced(markdown, "text")
    lines = re.split(r"\r\n?|\n", markdown)
    numbers = {number for block in _linking(markdown) for number in range(*block.map or (0, 0))}
    if not numbers:
        return markdown
    mended = "\n".join(_unlinked(line) if number in numbers else line for number, line in enumerate(lines))
    return fenced(markdown, "text") if any(_linking(mended)) else mended


def _linking(markdown: str) -> Iterator[Token]:
    return (block for block in _parser.parse(markdown) if any(map(_links, block.children or ())))


def _links(token: Token) -> bool:
    if token.type == "text":
        return bool(_ADDRESS.search(token.content) or _BBCODE_LINK.search(token.content))
    target = str(token.attrs.get("href") or token.attrs.get("src") or "")
    return bool(re.match(r"//|[a-z][a-z0-9+.-]*:", target, re.IGNORECASE))


def _unlinked(line: str) -> str:
    def word(found: re.Match[str]) -> str:
        address = found[0].rstrip(".,:;!?'")
        if address.startswith("`") or not _ADDRESS.search(address):
            return found[0]
        return f"`{address}`{found[0][len(address) :]}"

    line = _LINK.sub(lambda link: f"{link[1]} ({link[2]})" if "//" in link[2] else link[0], line)
    line = _AUTOLINK.sub(lambda link: link[1] if _ADDRESS.search(link[1]) else link[0], line)
    return _CODE_OR_WORD.sub(word, line)
