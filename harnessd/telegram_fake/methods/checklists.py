"""Checklists, which a bot sends only for a business account."""

from harnessd.telegram_fake.errors import parsing
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.methods.contents import read_markup
from harnessd.telegram_fake.methods.editing import begin_edit
from harnessd.telegram_fake.methods.sending import find_target, send
from harnessd.telegram_fake.rules.checklists import COMPLETION, new_checklist
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject, present
from harnessd.telegram_fake.wire.arguments import Fields


@method("sendChecklist")
def send_checklist(call: Call) -> ApiMessage:
    content = ApiMessage(checklist=_read_checklist(call))
    return send(call, find_target(call), "checklist", content).message


@method("editMessageChecklist")
def edit_message_checklist(call: Call) -> ApiMessage | bool:
    """Tasks that keep their ids stay done."""
    checklist, edit = _read_checklist(call), begin_edit(call)
    edit.expect(frozenset({"checklist"}), "there is no checklist in the message to edit")
    old = {task["id"]: task for task in (edit.post.message.checklist or {})["tasks"]}
    for task in checklist["tasks"]:
        task |= present(**{name: old.get(task["id"], {}).get(name) for name in COMPLETION})
    return edit.apply(ApiMessage(checklist=checklist))


def _read_checklist(call: Call) -> JsonObject:
    call.params.required("checklist")
    value = call.params.json("checklist", "InputChecklist")
    with parsing("InputChecklist"):
        given = Fields(value).need("title").need("tasks")
        title = read_markup(given, "title", entities="title_entities")
        flags = {name: given.flag(name) for name in ("others_can_add_tasks", "others_can_mark_tasks_as_done")}
        with parsing("InputChecklistTask"):
            listed = [Fields(task).need("id").need("text") for task in given.array("tasks")]
            tasks = [(task.integer("id"), read_markup(task, entities="text_entities")) for task in listed]
    call.business()
    return new_checklist(title, tasks) | present(**flags)
