"""Rich HTML as a tree. Unknown tags are dropped and their content is kept."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from html import unescape

from harnessd.telegram_fake.errors import BadRequest

_MAX_OPEN_TAGS = 64  # far beyond the 16 levels that a message may have
_EMPTY_TAGS = frozenset({"br", "hr", "img", "input", "tg-map"})
_CLOSED_BY_SIBLING = frozenset({"li", "p", "td", "th", "tr"})
_VERBATIM_TAGS = frozenset({"pre", "code", "tg-math-block"})
# The standard library's parser takes seconds over unclosed tags. Here no tag holds a "<", so each is read once.
_TOKEN = re.compile(
    r"""<(?P<closes>/?)(?P<tag>[a-zA-Z][\w-]*+)(?P<attributes>(?:[^<>"']|"[^<"]*+"|'[^<']*+')*+)>
        | <!--.*?(?:-->|\Z) | (?P<text>[^<]+|<)""",
    re.VERBOSE | re.DOTALL,
)
_ATTRIBUTE = re.compile(r"""([\w-]++)(?:\s*+=\s*+(?:"([^"]*)"|'([^']*)'|(\S*)))?""")
# Telegram knows only these names.
_ENTITY = re.compile(
    r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|lt|gt|amp|quot|apos|nbsp|hellip|[mn]dash|[lr][sd]quo);"
)
_SPACES = re.compile(r"[ \t\r\n]+")


@dataclass(slots=True)
class Node:
    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Node | str"] = field(default_factory=list)

    def all(self, *tags: str) -> list["Node"]:
        return [child for child in self.children if isinstance(child, Node) and child.tag in tags]

    def take(self, tag: str) -> "Node | None":
        """Removes the first such child."""
        found = next(iter(self.all(tag)), None)
        self.children = [child for child in self.children if child is not found]
        return found

    def text(self) -> str:
        return "".join(child if isinstance(child, str) else child.text() for child in self.children)


def parse_tree(html: str, known: Collection[str]) -> Node:
    opened = [Node("")]
    for token in _TOKEN.finditer(html):
        tag, tags = (token["tag"] or "").lower(), [node.tag for node in opened]
        if text := token["text"]:
            is_verbatim = not _VERBATIM_TAGS.isdisjoint(tags)
            opened[-1].children.append(_unescape(text if is_verbatim else _SPACES.sub(" ", text)))
        elif token["closes"] and tag in tags:
            del opened[len(tags) - 1 - tags[::-1].index(tag) :]
        elif tag in known and not token["closes"]:
            if tag in _CLOSED_BY_SIBLING and tags[-1] == tag:
                opened.pop()
            given = _ATTRIBUTE.findall(token["attributes"])
            node = Node(tag, {name.lower(): _unescape("".join(value)) for name, *value in given})
            opened[-1].children.append(node)
            if tag not in _EMPTY_TAGS and not token[0].endswith(('"/>', "'/>", " />")):
                opened.append(node)
            if len(opened) > _MAX_OPEN_TAGS:
                raise BadRequest("RICH_MESSAGE_DEPTH_INVALID")
    return opened[0]


def _unescape(text: str) -> str:
    return _ENTITY.sub(lambda entity: unescape(entity[0]), text)
