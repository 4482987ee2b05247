"""The tools as the model sees them, and its calls as typed actions."""

from typing import Annotated, Any

import msgspec
import msgspec.inspect
from msgspec import Meta

from harnessd.errors import HarnessError
from harnessd.text import one_line

MAX_ARGUMENT_CHARACTERS = 4_000_000
_PathText = Annotated[str, Meta(min_length=1, max_length=4096, pattern=r"^[^\x00-\x1f]*\Z")]


class ToolError(HarnessError):
    """A tool call that cannot be carried out. The message is for the model."""


class Bash(msgspec.Struct, frozen=True):
    command: Annotated[str, Meta(min_length=1)]


class ReadFile(msgspec.Struct, frozen=True):
    path: _PathText
    offset: Annotated[int, Meta(ge=0, le=2**31)] = 1
    limit: Annotated[int, Meta(ge=1, le=2**31)] = 2000


class WriteFile(msgspec.Struct, frozen=True):
    path: _PathText
    content: str


class EditFile(msgspec.Struct, frozen=True):
    path: _PathText
    old: Annotated[str, Meta(min_length=1)]
    new: str
    replace_all: bool = False


class AskUser(msgspec.Struct, frozen=True):
    question: Annotated[str, Meta(min_length=1, max_length=3000)]
    options: Annotated[
        tuple[Annotated[str, Meta(min_length=1, max_length=200)], ...], Meta(max_length=10)
    ] = ()


Action = Bash | ReadFile | WriteFile | EditFile | AskUser

_TOOLS: dict[str, tuple[type[Action], str]] = {
    "bash": (
        Bash,
        "Run a command in a fresh sandboxed shell in the working directory. Only that directory persists; "
        "background processes end with the command. $(...), backticks and (subshells) are denied.",
    ),
    "read_file": (ReadFile, "Read a text file: up to `limit` lines from line `offset`."),
    "write_file": (WriteFile, "Create or overwrite a file."),
    "edit_file": (EditFile, "Replace the exact text `old`, which must occur once unless replace_all."),
    "ask_user": (AskUser, "Ask the user a question, with short options to pick from if there are any."),
}
_JSON_TYPES: dict[type, dict[str, Any]] = {
    msgspec.inspect.StrType: {"type": "string"},
    msgspec.inspect.IntType: {"type": "integer"},
    msgspec.inspect.BoolType: {"type": "boolean"},
    msgspec.inspect.VarTupleType: {"type": "array", "items": {"type": "string"}},
}


def _schema(name: str, kind: type[Action], description: str) -> dict[str, Any]:
    # Bounds are left out: they would cost tokens in every request, and an error names a broken one.
    fields = msgspec.structs.fields(kind)
    parameters = {
        "type": "object",
        "properties": {f.name: _JSON_TYPES[type(msgspec.inspect.type_info(f.type))] for f in fields},
        "required": [f.name for f in fields if f.required],
    }
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


SCHEMAS = [_schema(name, kind, description) for name, (kind, description) in _TOOLS.items()]


def parse_action(name: str, arguments: str) -> Action:
    if name not in _TOOLS:
        raise ToolError(f"unknown tool {one_line(name, 60)}", f"The tools are: {', '.join(_TOOLS)}")
    if len(arguments) > MAX_ARGUMENT_CHARACTERS:
        raise ToolError(f"the arguments of {name} are over {MAX_ARGUMENT_CHARACTERS} characters", "Send less")
    kind = _TOOLS[name][0]
    mend = f"Send one JSON object with: {', '.join(kind.__struct_fields__)}"
    try:
        given = msgspec.json.decode(arguments.strip() or "{}", type=dict[str, Any])
        # Models send null for what they mean to leave out, and numbers in quotes.
        present = {key: value for key, value in given.items() if value is not None}
        return msgspec.convert(present, kind, strict=False)
    except msgspec.ValidationError as error:
        raise ToolError(f"invalid arguments for {name}: {error}", mend) from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ToolError(f"the arguments of {name} are not valid JSON: {error}", mend) from None


def describe(action: Action) -> str:
    """The whole of what a person approves."""
    match action:
        case Bash():
            return action.command
        case ReadFile():
            return f"Read {action.path}"
        case WriteFile():
            return f"Write {action.path}\n{_marked('+', action.content)}"
        case EditFile():
            where = " (every occurrence)" if action.replace_all else ""
            return f"Edit {action.path}{where}\n{_marked('-', action.old)}\n{_marked('+', action.new)}"
        case AskUser():
            return action.question


def _marked(sign: str, text: str) -> str:
    """Mark every line, so that no content can pass for a heading or for the other side of an edit."""
    return sign + text.replace("\n", f"\n{sign}")
