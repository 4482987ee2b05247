"""Markdown as trees of `[tag, attributes, *children]`, from which the page builds elements.

The page never parses HTML, so no text can become markup.
"""

from functools import lru_cache
from typing import Any

from markdown_it.token import Token

from harnessd.frontend.frames import Json
from harnessd.frontend.markdown import Document

Node = list[Any]
_LONGEST_CACHED = 10_000


def tree(text: str) -> list[Node]:
    document = Document()
    document.update(text)
    return [_node(block.tokens) for block in document.blocks]


_remembered_tree = lru_cache(maxsize=1000)(tree)


def cached_tree(text: str) -> list[Node]:
    """For a text that is whole. A page asks for it again each time that its tab is shown."""
    return _remembered_tree(text) if len(text) <= _LONGEST_CACHED else tree(text)


class LiveTrees:
    """For one stream. A reply's `blocks` replace those after the first `kept`."""

    def __init__(self) -> None:
        self._live: dict[int, Document] = {}

    def render(self, entry: Json) -> Json:
        text, document = entry["text"], self._live.pop(entry["id"], None)
        if entry["state"] == "withdrawn":
            return entry | {"text": ""}
        if entry["state"] == "final" and document is None:
            return entry | {"text": "", "kept": 0, "blocks": cached_tree(text)}
        document = document or Document()
        if entry["state"] == "live":
            self._live[entry["id"]] = document
        kept = document.update(text)
        blocks = [_node(each.tokens) for each in document.blocks[kept:]]
        return entry | {"text": "", "kept": kept, "blocks": blocks}


def _node(tokens: list[Token]) -> Node:
    open_nodes: list[Node] = [[]]
    for outer in tokens:
        for token in (outer.children or ()) if outer.type == "inline" else (outer,):
            if token.hidden:  # the paragraphs of a tight list
                continue
            if token.nesting > 0:
                node = [token.tag, token.attrs]
                open_nodes[-1].append(node)
                open_nodes.append(node)
            elif token.nesting < 0:
                open_nodes.pop()
            else:
                open_nodes[-1].append(_leaf(token))
    root: Node = open_nodes[0][0]
    return root


def _leaf(token: Token) -> Node | str:
    if token.type in ("fence", "code_block"):
        return ["pre", {}, token.content.removesuffix("\n")]
    if token.type == "code_inline":
        return ["code", {}, token.content]
    return [token.tag, {}] if token.tag in ("br", "hr") else token.content
