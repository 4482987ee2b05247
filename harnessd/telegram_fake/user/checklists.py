"""A user sends a checklist, and works through one."""

from harnessd.telegram_fake.errors import Impossible
from harnessd.telegram_fake.markup import Formatted
from harnessd.telegram_fake.rules.checklists import COMPLETION, MAX_TASKS, new_checklist, new_task
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject, present
from harnessd.telegram_fake.state.records import Post
from harnessd.telegram_fake.user.actions import action
from harnessd.telegram_fake.user.seat import Seat
from harnessd.telegram_fake.user.writing import say


@action("checklist")
def send_checklist(seat: Seat, title: str, tasks: list[str]) -> Post:
    """The user sends a checklist that others may tick and add to. Its tasks are numbered from 1.

    title: its title
    tasks (TASK): its tasks
    """
    checklist = new_checklist(
        Formatted(title, []), [(number, Formatted(task, [])) for number, task in enumerate(tasks, 1)]
    )
    checklist |= {"others_can_add_tasks": True, "others_can_mark_tasks_as_done": True}
    return say(seat, "checklist", ApiMessage(checklist=checklist))


@action()
def tick(seat: Seat, message_id: int, task: int, *, undo: bool = False) -> Post:
    """The user marks a checklist's task as done.

    task (ID): the task
    undo: mark it as not done
    """
    post, tasks = _open_checklist(seat, message_id, "others_can_mark_tasks_as_done")
    found = next((each for each in tasks if each["id"] == task), None)
    if found is None or ("completion_date" in found) != undo:
        raise Impossible(f"the checklist has no {'done' if undo else 'open'} task {task}")
    changed = {name: value for name, value in found.items() if name not in COMPLETION}
    changed |= {} if undo else {"completed_by_user": seat.user, "completion_date": int(seat.world.now())}
    ids = present(marked_as_done_task_ids=not undo and [task], marked_as_not_done_task_ids=undo and [task])
    return _change(
        seat, post, [changed if each is found else each for each in tasks], "checklist_tasks_done", ids
    )


@action()
def add_task(seat: Seat, message_id: int, text: str) -> Post:
    """The user adds a task to a checklist."""
    post, tasks = _open_checklist(seat, message_id, "others_can_add_tasks")
    if len(tasks) >= MAX_TASKS:
        raise Impossible(f"a checklist has at most {MAX_TASKS} tasks")
    task = new_task(max(each["id"] for each in tasks) + 1, Formatted(text, []))
    return _change(seat, post, [*tasks, task], "checklist_tasks_added", {"tasks": [task]})


def _open_checklist(seat: Seat, message_id: int, permission: str) -> tuple[Post, list[JsonObject]]:
    seat.enter()
    post = seat.post(message_id)
    checklist, author = post.message.checklist, post.message.sender
    if checklist is None or post.message.forward_origin:
        raise Impossible(f"message {message_id} is not a checklist that can be changed")
    if not (checklist.get(permission) or (author and author.id == seat.user.id)):
        raise Impossible(f"the checklist lacks {permission}")
    return post, checklist["tasks"]


def _change(seat: Seat, post: Post, tasks: list[JsonObject], kind: str, details: JsonObject) -> Post:
    post.message.checklist = (post.message.checklist or {}) | {"tasks": tasks}
    seat.world.storage.save_post(post)
    notice = ApiMessage()
    setattr(notice, kind, {"checklist_message": post.message.embedded()} | details)
    return say(
        seat, kind, notice, None, post.message.message_thread_id if post.message.is_topic_message else None
    )
