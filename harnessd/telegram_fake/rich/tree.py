"""Rich HTML as a tree. Unknown tags are dropped and their content is kept."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from html.parser import HTMLParser

from harnessd.telegram_fake.errors import BadRequest

_MAX_OPEN_TAGS = 64  # far beyond the 16 levels that a message may have
_EMPTY_TAGS = frozenset({"br", "hr", "img", "input", "tg-map"})
_CLOSED_BY_SIBLING = frozenset({"li", "p", "td", "th", "tr"})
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


class _Builder(HTMLParser):
    def __init__(self, known: Collection[str]) -> None:
        super().__init__()
        self._known = known
        self.open = [Node("")]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag not in self._known:
            return
        if tag in _CLOSED_BY_SIBLING and self.open[-1].tag == tag:
            self.open.pop()
        node = Node(tag, {name: value or "" for name, value in attrs})
        self.open[-1].children.append(node)
        if tag not in _EMPTY_TAGS:
            self.open.append(node)
        if len(self.open) > _MAX_OPEN_TAGS:
            raise BadRequest("RICH_MESSAGE_DEPTH_INVALID")

    def handle_endtag(self, tag: str) -> None:
        tags = [node.tag for node in self.open]
        if tag in tags:
            del self.open[len(tags) - 1 - tags[::-1].index(tag) :]

    def handle_data(self, data: str) -> None:
        is_verbatim = any(node.tag in ("pre", "code", "tg-math-block") for node in self.open)
        self.open[-1].children.append(data if is_verbatim else _SPACES.sub(" ", data))

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        return self.parse_bogus_comment(i)  # the base class raises AssertionError on an unknown `<![name`


def parse_tree(html: str, known: Collection[str]) -> Node:
    builder = _Builder(known)
    builder.feed(html)
    builder.close()
    return builder.open[0]
