"""What a checklist may hold."""

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.markup import Formatted, finish
from harnessd.telegram_fake.state.objects import JsonObject, present

MAX_TITLE_CHARACTERS = 255
MAX_TASK_CHARACTERS = 100
MAX_TASKS = 30
COMPLETION = ("completed_by_user", "completion_date")


def new_checklist(title: Formatted, tasks: list[tuple[int, Formatted]]) -> JsonObject:
    if not 0 < len(tasks) <= MAX_TASKS:
        raise BadRequest(f"checklist must have at {f'most {MAX_TASKS} tasks' if tasks else 'least 1 task'}")
    if len(dict(tasks)) < len(tasks):
        raise BadRequest("TODO_ITEM_DUPLICATE")
    heading = _text(title, "title", MAX_TITLE_CHARACTERS, "checklist title")
    return heading | {"tasks": [new_task(*task) for task in tasks]}


def new_task(task_id: int, text: Formatted) -> JsonObject:
    if task_id <= 0:
        raise BadRequest("checklist task identifier must be positive")
    return {"id": task_id} | _text(text, "text", MAX_TASK_CHARACTERS, "checklist task text")


def _text(parsed: Formatted, name: str, limit: int, what: str) -> JsonObject:
    final = finish(parsed)
    if len(final.text) > limit:
        raise BadRequest(f"{what} length must not exceed {limit}")
    return present(**{name: final.text, f"{name}_entities": final.entities})
