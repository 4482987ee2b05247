"""Who may do what in a group or a channel."""

from harnessd.telegram_fake.state.objects import JsonObject, User, present
from harnessd.telegram_fake.state.records import Chat, Member

_EVERYWHERE = (
    "can_manage_chat",
    "can_change_info",
    "can_delete_messages",
    "can_invite_users",
    "can_restrict_members",
    "can_promote_members",
    "can_manage_video_chats",
    "can_post_stories",
    "can_edit_stories",
    "can_delete_stories",
    "can_send_welcome_messages",
    "is_anonymous",
)
ADMIN_RIGHTS = {
    "group": (*_EVERYWHERE, "can_pin_messages", "can_manage_tags"),
    "supergroup": (*_EVERYWHERE, "can_pin_messages", "can_manage_tags", "can_manage_topics"),
    "channel": (*_EVERYWHERE, "can_post_messages", "can_edit_messages", "can_manage_direct_messages"),
}
MEDIA_PERMISSIONS = (
    "can_send_audios",
    "can_send_documents",
    "can_send_photos",
    "can_send_videos",
    "can_send_video_notes",
    "can_send_voice_notes",
)
_SENDING_PERMISSIONS = (
    "can_send_messages",
    *MEDIA_PERMISSIONS,
    "can_send_polls",
    "can_send_other_messages",
    "can_add_web_page_previews",
    "can_react_to_messages",
)
PERMISSIONS = (
    *_SENDING_PERMISSIONS,
    "can_edit_tag",
    "can_change_info",
    "can_invite_users",
    "can_pin_messages",
    "can_manage_topics",
)
# For each kind of message: the permission that it needs, and its name in the refusal.
NEEDED_TO_SEND = {
    "game": ("can_send_other_messages", "games"),
    "text": ("can_send_messages", "text messages"),
    "photo": ("can_send_photos", "photos"),
    "animation": ("can_send_other_messages", "animations"),
    "audio": ("can_send_audios", "music"),
    "document": ("can_send_documents", "documents"),
    "sticker": ("can_send_other_messages", "stickers"),
    "video": ("can_send_videos", "videos"),
    "video_note": ("can_send_video_notes", "video notes"),
    "voice": ("can_send_voice_notes", "voice notes"),
    "contact": ("can_send_messages", "contacts"),
    "dice": ("can_send_other_messages", "dice"),
    "poll": ("can_send_polls", "polls"),
    "location": ("can_send_messages", "locations"),
    "venue": ("can_send_messages", "venues"),
    "live_photo": ("can_send_photos", "photos"),
    "paid_media": ("can_send_photos", "paid media"),
    "rich_message": ("can_send_messages", "the rich message"),
    "checklist": ("can_send_polls", "checklists"),
    "invoice": ("can_send_messages", "invoice messages"),
}


def standing(chat: Chat, user_id: int, now: float) -> Member:
    """A user's place in a chat, with bans, restrictions and subscriptions that have run out ended."""
    member = chat.members.get(user_id)
    if member is None:
        return Member("left")
    if 0 < member.until <= now:
        stays = member.is_present and member.status != "member"  # a member with an end date is a subscriber
        return Member("member" if stays else "left", member.is_bot, title=member.title)
    return member


def may(chat: Chat, member: Member, right: str) -> bool:
    if member.status == "creator":
        return True
    if member.status == "administrator" and right in member.rights:
        return True
    if not member.is_present or chat.type == "channel":
        return False
    if right in _SENDING_PERMISSIONS:
        if member.is_admin:
            return True
    elif member.is_bot:
        return False  # a bot gets no managing right from the chat's defaults
    return right in chat.permissions and (member.status != "restricted" or right in member.rights)


def rights_json(rights: frozenset[str], chat_type: str) -> JsonObject:
    if chat_type == "channel":
        rights -= {"is_anonymous"}
    return {right: right in rights for right in ADMIN_RIGHTS[chat_type]}


def permissions_json(permissions: frozenset[str]) -> JsonObject:
    listed = {permission: permission in permissions for permission in PERMISSIONS}
    return listed | {"can_send_media_messages": not permissions.isdisjoint(MEDIA_PERMISSIONS)}


def member_json(chat: Chat, user: User, member: Member, viewer: int) -> JsonObject:
    fields: JsonObject = {"user": user, "status": member.status}
    match member.status:
        case "creator":
            fields |= {"is_anonymous": "is_anonymous" in member.rights, **present(custom_title=member.title)}
        case "administrator":
            fields["can_be_edited"] = member.promoted_by == viewer
            fields |= rights_json(member.rights, chat.type) | present(custom_title=member.title)
            fields["can_manage_voice_chats"] = fields["can_manage_video_chats"]  # its former name
        case "member":
            fields |= present(tag=member.title, until_date=member.until)
        case "restricted":
            fields |= {"until_date": member.until, "is_member": member.is_member}
            fields |= permissions_json(member.rights) | present(tag=member.title)
        case "kicked":
            fields["until_date"] = member.until
    return fields
