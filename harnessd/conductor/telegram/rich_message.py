"""A person's rich message, which has blocks in place of text, as Markdown."""

from collections.abc import Iterator
from textwrap import indent
from typing import Any

Block = dict[str, Any]
_MARKS = {"bold": "**", "italic": "*", "strikethrough": "~~", "spoiler": "||", "code": "`", "marked": "=="}
_PREFIXES = {"superscript": "^", "subscript": "_"}


def markdown(blocks: list[Block], between: str = "\n\n") -> str:
    return between.join(filter(None, map(_block, blocks)))


def flattened(blocks: list[Block]) -> Iterator[Block]:
    """Each block, followed by those inside it."""
    for block in blocks:
        yield block
        yield from flattened(block.get("blocks", []) + block.get("items", []))


def _block(block: Block) -> str:
    text = _text(block.get("text"))
    match block.get("type"):
        case "heading":
            return f"{'#' * min(block.get('size', 1), 6)} {text}"
        case "pre":
            return f"```{block.get('language', '')}\n{text}\n```"
        case "divider":
            return "---"
        case "mathematical_expression":
            return f"$${block.get('expression', '')}$$"
        case "list":
            return "\n".join(map(_item, block.get("items", [])))
        case "table":
            text = _table(block.get("cells", []))
        case "map":
            text = "Map at {latitude}, {longitude}".format_map(block["location"])
        case "buttons":
            text = " ".join(f"[{_text(button)}]" for button in block.get("buttons", []))
    # Also for a type that is not known here, so that none of its words is lost.
    parts = (
        _text(block.get("summary")),
        text,
        markdown(block.get("blocks", [])),
        _text(block.get("caption")),
        _text(block.get("credit")),
    )
    whole = "\n\n".join(filter(None, parts))
    return indent(whole, "> ", lambda _: True) if "quote" in block.get("type", "") else whole


def _item(item: Block) -> str:
    marker = f"{item.get('label')} " if "value" in item else "- "
    box = ("[x] " if item.get("is_checked") else "[ ] ") if item.get("has_checkbox") else ""
    return marker + box + indent(markdown(item.get("blocks", []), "\n"), " " * len(marker)).lstrip()


def _table(cells: list[list[Block]]) -> str:
    rows = [
        [
            _text(cell.get("text")).replace("|", "\\|").replace("\n", "<br>")
            + " |" * (cell.get("colspan", 1) - 1)
            for cell in row
        ]
        for row in cells
    ]
    rows.insert(1, ["---"] * sum(cell.get("colspan", 1) for row in cells[:1] for cell in row))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _text(node: Any) -> str:
    """A string, a list of nodes, or an object that wraps one."""
    if not isinstance(node, dict):
        return "".join(map(_text, node)) if isinstance(node, list) else node or ""
    kind = node.get("type", "")
    text = _text(node.get("text") or node.get("button") or node.get("alternative_text"))
    if kind == "mathematical_expression":
        return f"${node.get('expression', '')}$"
    if node.get("url", text) != text:
        return f"[{text}]({node['url']})"
    if "credit" in node:
        return f"{text} ({_text(node['credit'])})"
    return (
        f"{_PREFIXES[kind]}{{{text}}}"
        if kind in _PREFIXES
        else f"{_MARKS.get(kind, '')}{text}{_MARKS.get(kind, '')}"
    )
