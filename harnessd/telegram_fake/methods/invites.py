"""Invite links and join requests."""

import secrets

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.markup import clean_string
from harnessd.telegram_fake.methods.call import Call, method
from harnessd.telegram_fake.methods.payments import check_subscription
from harnessd.telegram_fake.rules.membership import admit, invite_link_json
from harnessd.telegram_fake.state.objects import JsonObject, User
from harnessd.telegram_fake.state.records import Chat, InviteLink, Username

MAX_NAME_CHARACTERS = 32
MAX_MEMBER_LIMIT = 99_999


@method("exportChatInviteLink")
def export_chat_invite_link(call: Call) -> str:
    chat = _managed_chat(call)
    for link in chat.invite_links.values():
        link.is_revoked |= link.is_primary and link.creator == call.bot.key
    return _add(call, chat, InviteLink(call.bot.key, is_primary=True))


@method("createChatInviteLink")
def create_chat_invite_link(call: Call) -> JsonObject:
    chat = _managed_chat(call)
    return invite_link_json(call.world, chat, _add(call, chat, _read_link(call)))


@method("editChatInviteLink")
def edit_chat_invite_link(call: Call) -> JsonObject:
    chat = _managed_chat(call)
    url, old = _own_link(call, chat)
    if old.is_primary:
        raise BadRequest("CHAT_INVITE_PERMANENT")
    chat.invite_links[url] = _read_link(call)
    chat.invite_links[url].joined = old.joined
    chat.invite_links[url].subscription_price = old.subscription_price
    call.world.storage.save(chat)
    return invite_link_json(call.world, chat, url)


@method("createChatSubscriptionInviteLink")
def create_chat_subscription_invite_link(call: Call) -> JsonObject:
    chat, params = _managed_chat(call), call.params
    period, price = params.integer("subscription_period"), params.integer("subscription_price")
    if period <= 0 or price <= 0:
        raise BadRequest("invalid subscription pricing specified")
    if chat.type != "channel":
        raise BadRequest("PRICING_CHAT_INVALID")
    check_subscription(period, price)
    link = InviteLink(call.bot.key, _name(call), subscription_price=price)
    return invite_link_json(call.world, chat, _add(call, chat, link))


@method("editChatSubscriptionInviteLink")
def edit_chat_subscription_invite_link(call: Call) -> JsonObject:
    chat = _managed_chat(call)
    url, link = _own_link(call, chat)
    link.name = _name(call)
    call.world.storage.save(chat)
    return invite_link_json(call.world, chat, url)


@method("revokeChatInviteLink")
def revoke_chat_invite_link(call: Call) -> JsonObject:
    chat = _managed_chat(call)
    url, link = _own_link(call, chat)
    link.is_revoked = True
    call.world.storage.save(chat)
    if link.is_primary:
        _add(call, chat, InviteLink(call.bot.key, is_primary=True))
    return invite_link_json(call.world, chat, url)


@method("approveChatJoinRequest")
def approve_chat_join_request(call: Call) -> bool:
    chat, user, link = _take_request(call)
    admit(call.world, chat, call.bot.user, user, link=link, approved=True)
    return True


@method("declineChatJoinRequest")
def decline_chat_join_request(call: Call) -> bool:
    _take_request(call)
    return True


def _managed_chat(call: Call) -> Chat:
    chat = call.chat()
    if chat.type == "private":
        raise BadRequest("can't invite members to a private chat")
    call.need(chat, "can_invite_users", "not enough rights to manage chat invite link")
    return chat


def _name(call: Call) -> str:
    return clean_string(call.params.text("name")).strip()[:MAX_NAME_CHARACTERS]


def _read_link(call: Call) -> InviteLink:
    params = call.params
    link = InviteLink(
        call.bot.key,
        name=_name(call),
        expire_date=max(0, params.integer("expire_date")),
        member_limit=params.clamped("member_limit", 0, 0, MAX_MEMBER_LIMIT),
        creates_join_request=params.flag("creates_join_request"),
    )
    if link.creates_join_request and link.member_limit:
        raise BadRequest("member limit can't be specified for links requiring administrator approval")
    if 0 < link.expire_date <= call.world.now():
        raise BadRequest("EXPIRE_DATE_INVALID")
    return link


def _add(call: Call, chat: Chat, link: InviteLink) -> str:
    url = f"https://t.me/+{secrets.token_urlsafe(12)}"
    chat.invite_links[url] = link
    call.world.storage.save(chat)
    call.world.storage.save(Username(url.lower(), chat.id))
    return url


def _own_link(call: Call, chat: Chat) -> tuple[str, InviteLink]:
    if not (url := call.params.text("invite_link")):
        raise BadRequest("invite link must be non-empty")
    link = chat.invite_links.get(url)
    if link is None or link.is_revoked:
        raise BadRequest("INVITE_HASH_EXPIRED")
    if link.creator != call.bot.key:
        raise BadRequest("CHAT_ADMIN_REQUIRED")
    return url, link


def _take_request(call: Call) -> tuple[Chat, User, str]:
    chat, user = call.chat_and_user()
    if chat.type == "private":
        raise BadRequest("the chat can't have join requests")
    call.need(chat, "can_invite_users", "not enough rights to manage chat join requests")
    if call.standing(chat, user).is_present:
        raise BadRequest("USER_ALREADY_PARTICIPANT")
    if user.id not in chat.join_requests:
        raise BadRequest("HIDE_REQUESTER_MISSING")
    call.world.storage.save(chat)
    return chat, user, chat.join_requests.pop(user.id)
