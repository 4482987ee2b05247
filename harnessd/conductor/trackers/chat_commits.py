"""From all of a directory's changes to the one commit that a chat's pull request pushes."""

from collections.abc import Mapping, Sequence

from harnessd.agent.tools import ToolError
from harnessd.conductor.checkouts.git import Author, Repository
from harnessd.conductor.checkouts.trees import changes, edited
from harnessd.text import one_line


async def narrowed(
    store: Repository, changed: str, tips: Mapping[str, str], paths: Sequence[str], author: Author
) -> tuple[str, list[str]]:
    """A commit with only the changes under those paths, and the changed files that it leaves out.

    The files that the pull request has already stay in it, as a model names only what it has just changed.
    """
    start = await store.git("merge-base", tips["base"], changed)
    every = {path: new for path, _, new in await changes(store, start, changed)}
    chosen = set()
    for named in paths:
        prefix = "" if named == "." else f"{named}/"
        if not (under := {path for path in every if path == named or path.startswith(prefix)}):
            listed = one_line(", ".join(every), 1000) or "none"
            problem = f"{one_line(named, 200)} has no change that can be proposed"
            raise ToolError(problem, f"These files have: {listed}")
        chosen |= under
    if own := tips.get("own"):
        began = await store.git("merge-base", tips["base"], own)
        chosen |= {path for path, _, _ in await changes(store, began, own)}
    tree = await edited(store, start, {path: new for path, new in every.items() if path in chosen})
    commit = await store.commit(tree, [start], "The chosen changes", author)
    return commit, [path for path in every if path not in chosen]


async def on_the_tip(store: Repository, changed: str, tip: str, author: Author) -> tuple[str, str, str]:
    """The commits to compare, and a warning if there is one.

    The directory keeps its edits after they are merged on the forge. Put on the forge's tip, those drop out.
    """
    start = await store.git("merge-base", tip, changed)
    if start == tip:
        return start, changed, ""
    if not (merge := await store.merge(tip, changed)).conflicts:
        return tip, await store.commit(merge.tree, [tip], "The directory's changes", author), ""
    paths = one_line(", ".join(merge.conflicts), 300)
    return (
        start,
        changed,
        f"\nIt conflicts in {paths}, as the directory is behind. To mend that, reject and pull.",
    )


async def to_push(
    store: Repository, changed: str, start: str, own: str | None, title: str, author: Author
) -> str:
    """It follows the agent's last commit on the branch, so that the push merges what people have added since."""
    mine = own and await store.git(
        "log", "-1", "--format=%H", "--no-merges", "-F", f"--author=<{author.email}>", f"{start}..{own}"
    )
    if not mine:
        return await store.commit(f"{changed}^{{tree}}", [start], title, author)
    if not await store.git("diff", "--shortstat", mine, changed, "--"):
        return mine
    parents = [mine, start] if await store.lacking(mine, start) else [mine]
    return await store.commit(f"{changed}^{{tree}}", parents, title, author)
