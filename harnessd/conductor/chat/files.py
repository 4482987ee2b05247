"""`send_file`, /file and /diff: work that leaves the directory for the chat."""

import asyncio
import mimetypes
import os
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from harnessd.agent.messages import Attachment
from harnessd.agent.runtime import RunningTurn
from harnessd.agent.tools import Tool, ToolError, Verdict
from harnessd.agent.workspace import Workspace
from harnessd.conductor.chat.display import Display, of_turn
from harnessd.conductor.chat.request import Output
from harnessd.config import clean, redact
from harnessd.config.secrets import redact_bytes
from harnessd.errors import HarnessError
from harnessd.sandbox import files
from harnessd.sandbox.bounds import Bounds
from harnessd.sandbox.lasting import Sandbox
from harnessd.store import Database, conversations
from harnessd.store import files as sent_files
from harnessd.store.conversations import Conversation
from harnessd.store.turns import Turn
from harnessd.text import one_line, spelled_out
from harnessd.tools.files import PathText
from harnessd.tools.typed import PlainAction, TypedTool

_LONGEST_INLINE_DIFF = 3000
_DIFF_SECONDS = 60
# Only a file with such a start is shown as a picture, whatever it is called.
_PICTURES = {b"\x89PNG\r\n": "image/png", b"\xff\xd8\xff": "image/jpeg", b"GIF8": "image/gif"}
# New files are added to a copy of the index, so that git shows them and the person's own is not touched.
_DIFF = r"""
export GIT_CONFIG_PARAMETERS="'safe.directory=*' 'core.fsmonitor=false' 'core.quotePath=false'"
if ! paths=$(git rev-parse --path-format=absolute --git-path index --git-path objects 2> /dev/null); then
    echo "This is no git repository. Files written since the conversation began:" >&2
    find . -type f -newermt "@$SINCE" -printf '%P\n' | sort | head -c "$MOST"
    exit
fi
{ IFS= read -r index; IFS= read -r objects; } <<< "$paths"
export GIT_INDEX_FILE=/dev/shm/index GIT_OBJECT_DIRECTORY=/dev/shm/objects GIT_ALTERNATE_OBJECT_DIRECTORIES=$objects
mkdir /dev/shm/objects
[ ! -e "$index" ] || cp -p "$index" /dev/shm/index
git add --intent-to-add --ignore-removal --ignore-errors . 2> /dev/null
base=$(git rev-parse -q --verify HEAD || git hash-object -t tree /dev/null)
mapfile -t hidden < <(printf %s "$HIDDEN")
git diff --no-color --no-ext-diff --no-textconv --relative --shortstat --patch "$base" -- . "${hidden[@]}" |
    { IFS= read -r summary && read -r && echo "$summary" >&2; head -c "$MOST"; }
status=${PIPESTATUS[0]}
[ "$status" = 141 ] || exit "$status"  # which git gets when its output is cut
"""


class _SendFile(Struct, frozen=True):
    path: PathText
    caption: Annotated[str, Meta(max_length=500)] = ""


class Files:
    def __init__(
        self, db: Database, display: Display, workspace_of: Callable[[Conversation], Workspace]
    ) -> None:
        self._db = db
        self._display = display
        self._workspace_of = workspace_of

    def tools(self, turn: Turn, running: RunningTurn) -> list[Tool]:
        def act(call: _SendFile) -> PlainAction:
            verdict = Verdict("allow", "it sends a file of the working directory to the chat")
            try:
                scratch = files.scratch_for(call.path, running.sandbox)
                files.locate(Bounds(running.workspace, scratch), call.path, writing=False)
            except (HarnessError, OSError) as error:
                verdict = Verdict("deny", str(error))
            return PlainAction(call.path, verdict, partial(self._send, turn, running, call), only_reads=True)

        description = (
            "Send the user a file from the working directory or /tmp. An image is shown as a picture."
        )
        return [TypedTool("send_file", description, _SendFile, act)]

    async def file(self, conversation: Conversation, path: str) -> Output:
        if not path:
            raise HarnessError("/file needs a path after it", "Send /file PATH")
        return Output(file=await asyncio.to_thread(_load, self._workspace_of(conversation), path.strip()))

    async def diff(self, conversation: Conversation, _: str) -> Output:
        workspace = self._workspace_of(conversation)
        variables = {"SINCE": str(int(conversation.created_at)), "MOST": str(files.MAX_FILE_BYTES)}
        # The sandbox shows a hidden file as empty, and git would list all that it held as removed.
        variables["HIDDEN"] = "\n".join(
            f":(exclude,literal){path}" for path in Bounds(workspace).hidden_inside()
        )
        with tempfile.TemporaryFile() as output:
            async with Sandbox(workspace) as sandbox:
                outcome = await sandbox.run(
                    _DIFF, timeout=_DIFF_SECONDS, env=variables, stdout=output, read_only=True
                )
            output.seek(0)
            patch = output.read()
        summary = one_line(clean(" ".join(outcome.output.split())), 300)
        if outcome.exit_code != 0:
            raise HarnessError(
                f"git cannot tell what has changed: {summary or outcome.note or 'it took too long'}"
            )
        if not patch:
            return Output("Nothing has changed.")
        if len(patch) == files.MAX_FILE_BYTES:
            summary += f". Cut at {len(patch) >> 20} MiB"
        if len(patch) <= _LONGEST_INLINE_DIFF:
            return Output(summary, spelled_out(redact(patch.decode(errors="replace")).rstrip("\n")))
        return Output(summary, file=_patch_file(patch))

    async def show_patch(self, turn: Turn, patch: bytes) -> None:
        """Before a prompt that is about it, unless it is the turn's last file already, as after a restart."""
        file = _patch_file(patch)
        async with self._db.write() as connection:
            conversation = conversations.get(connection, turn.conversation_id)
            shown = [each.file for each in of_turn(connection, conversation, turn, "notice") if each.file]
            if not (shown and sent_files.content(connection, shown[-1].id) == file.data):
                self._display.interject(connection, turn, Output(file=file))

    async def _send(self, turn: Turn, running: RunningTurn, call: _SendFile) -> str:
        scratch = files.scratch_for(call.path, running.sandbox)
        file = await asyncio.to_thread(_load, running.workspace, call.path, scratch)
        async with self._db.write() as connection:
            self._display.interject(connection, turn, Output(clean(call.caption).strip(), file=file))
        return f"Sent {file.name} ({len(file.data):,} bytes)."


def _patch_file(patch: bytes) -> Attachment:
    return Attachment("changes.diff", "text/x-diff", redact_bytes(patch))


def _load(workspace: Workspace, path: str, scratch: Path | None = None) -> Attachment:
    try:
        data = files.load(Bounds(workspace, scratch), path)
    except OSError as error:
        raise ToolError(f"cannot read {one_line(path, 200)}: {error.strerror}") from None
    if not data:
        raise ToolError(f"{path} is empty")
    if redact_bytes(data) != data:
        raise ToolError(f"{path} holds one of the harness's secrets")
    name = one_line(os.path.basename(path), 120)
    return Attachment(name, _type_of(name, data), data)


def _type_of(name: str, data: bytes) -> str:
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "image/webp"
    guessed = mimetypes.guess_type(name)[0] or "image/"
    other = "application/octet-stream" if guessed.startswith("image/") else guessed
    return next((kind for start, kind in _PICTURES.items() if data.startswith(start)), other)
