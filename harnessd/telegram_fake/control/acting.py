"""The control calls by which a user acts."""

import base64

from asyncvarlink import varlinkmethod

from harnessd.telegram_fake.control.base import ControlCalls, Sent, sent_by
from harnessd.telegram_fake.errors import Impossible
from harnessd.telegram_fake.state.objects import ApiMessage
from harnessd.telegram_fake.state.records import Post
from harnessd.telegram_fake.user import groups, pressing, writing
from harnessd.telegram_fake.user.seat import Seat, Who
from harnessd.telegram_fake.user.writing import say
from harnessd.telegram_fake.wire.multipart import Upload


class Acting(ControlCalls):
    @varlinkmethod
    async def Send(
        self,
        text: str,
        parse_mode: str = "",
        reply_to: int | None = None,
        thread: int | None = None,
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        return await self._act(
            Who.of(chat, user, bot),
            lambda seat: say(seat, "text", writing.text_message(seat, text, parse_mode), reply_to, thread),
        )

    @varlinkmethod
    async def SendFile(
        self,
        data: str,
        name: str,
        kind: str = "document",
        caption: str = "",
        album: str = "",
        reply_to: int | None = None,
        thread: int | None = None,
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        """`data` is base64. Files sent with the same `album` form one."""

        def send(seat: Seat) -> Post:
            message = writing.file_message(seat, _upload(name, data), kind, caption)
            message.media_group_id = album
            return say(seat, kind, message, reply_to, thread)

        return await self._act(Who.of(chat, user, bot), send)

    @varlinkmethod
    async def SendLocation(
        self,
        latitude: float,
        longitude: float,
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        return await self._act(
            Who.of(chat, user, bot),
            lambda seat: say(seat, "location", writing.location_message(latitude, longitude)),
        )

    @varlinkmethod
    async def SendContact(
        self,
        phone_number: str,
        first_name: str,
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        contact = ApiMessage(contact={"phone_number": phone_number, "first_name": first_name})
        return await self._act(Who.of(chat, user, bot), lambda seat: say(seat, "contact", contact))

    @varlinkmethod
    async def SendDice(
        self,
        emoji: str = "",
        value: int | None = None,
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        return await self._act(
            Who.of(chat, user, bot), lambda seat: say(seat, "dice", writing.dice_message(emoji, value))
        )

    @varlinkmethod
    async def Edit(
        self,
        message_id: int,
        text: str,
        parse_mode: str = "",
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        return await self._act(
            Who.of(chat, user, bot), lambda seat: writing.edit(seat, message_id, text, parse_mode)
        )

    @varlinkmethod
    async def Delete(
        self, message_id: int, chat: int | None = None, user: int | None = None, bot: int | None = None
    ) -> Sent:
        return await self._act(Who.of(chat, user, bot), lambda seat: writing.delete(seat, message_id))

    @varlinkmethod
    async def Forward(
        self,
        message_id: int,
        from_chat: int | None = None,
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        return await self._act(
            Who.of(chat, user, bot), lambda seat: writing.forward(seat, message_id, from_chat)
        )

    @varlinkmethod
    async def Pin(
        self, message_id: int, chat: int | None = None, user: int | None = None, bot: int | None = None
    ) -> Sent:
        return await self._act(Who.of(chat, user, bot), lambda seat: writing.pin(seat, message_id))

    @varlinkmethod
    async def React(
        self,
        message_id: int,
        emoji: str = "",
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        return await self._act(Who.of(chat, user, bot), lambda seat: writing.react(seat, message_id, emoji))

    @varlinkmethod
    async def Vote(
        self,
        message_id: int,
        options: list[int],
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        return await self._act(Who.of(chat, user, bot), lambda seat: writing.vote(seat, message_id, options))

    @varlinkmethod
    async def Tap(
        self,
        message_id: int,
        button: str,
        stale: bool = False,
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        """With `stale`, `button` is sent as callback data even if the button or the message has gone."""
        tap = pressing.tap_stale if stale else pressing.tap
        who = Who.tapping(self._world, message_id, chat, user, bot)
        return await self._act(who, lambda seat: tap(seat, message_id, button))

    @varlinkmethod
    async def Press(
        self,
        label: str,
        value: str = "",
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        return await self._act(Who.of(chat, user, bot), lambda seat: pressing.press(seat, label, value))

    @varlinkmethod
    async def StopDraft(
        self, chat: int | None = None, user: int | None = None, bot: int | None = None
    ) -> Sent:
        return await self._act(Who.of(chat, user, bot), pressing.stop_draft)

    @varlinkmethod
    async def InlineQuery(
        self,
        query: str,
        offset: str = "",
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        return await self._act(
            Who.of(chat, user, bot), lambda seat: pressing.query_inline(seat, query, offset)
        )

    @varlinkmethod
    async def ChooseResult(
        self,
        query_id: str,
        result_id: str,
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        return await self._act(
            Who.of(chat, user, bot), lambda seat: pressing.choose_result(seat, query_id, result_id)
        )

    @varlinkmethod
    async def Pay(
        self,
        message_id: int | None = None,
        link: str | None = None,
        shipping_option: str = "",
        tip: int = 0,
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        return await self._act(
            Who.of(chat, user, bot), lambda seat: pressing.pay(seat, message_id, link, shipping_option, tip)
        )

    @varlinkmethod
    async def Block(
        self, blocked: bool = True, chat: int | None = None, user: int | None = None, bot: int | None = None
    ) -> Sent:
        return await self._act(Who.of(chat, user, bot), lambda seat: groups.block(seat, blocked))

    @varlinkmethod
    async def Join(
        self, link: str = "", chat: int | None = None, user: int | None = None, bot: int | None = None
    ) -> Sent:
        chat = groups.invited_chat_id(self._world, link) if link else chat
        return await self._act(Who.of(chat, user, bot), lambda seat: groups.join(seat, link))

    @varlinkmethod
    async def Leave(self, chat: int | None = None, user: int | None = None, bot: int | None = None) -> Sent:
        return await self._act(Who.of(chat, user, bot), groups.leave)

    @varlinkmethod
    async def SetMember(
        self,
        status: str,
        member: int | None = None,
        rights: list[str] | None = None,
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        return await self._act(
            Who.of(chat, user, bot), lambda seat: groups.set_member(seat, member, status, rights)
        )

    @varlinkmethod
    async def CreateChat(
        self,
        type: str,  # noqa: A002
        title: str = "",
        username: str = "",
        bot_status: str = "",
        chat: int | None = None,
        user: int | None = None,
        bot: int | None = None,
    ) -> Sent:
        async with self._changing():
            seat = groups.create_chat(self._world, Who.of(chat, user, bot), type, title, username, bot_status)
            return sent_by(seat, None)

    @varlinkmethod
    async def Upgrade(self, chat: int | None = None, user: int | None = None, bot: int | None = None) -> Sent:
        return await self._act(Who.of(chat, user, bot), groups.upgrade)

    @varlinkmethod
    async def CreateTopic(
        self, name: str, chat: int | None = None, user: int | None = None, bot: int | None = None
    ) -> Sent:
        """The `message_id` in the reply is the topic's id."""
        return await self._act(Who.of(chat, user, bot), lambda seat: groups.create_topic(seat, name))


def _upload(name: str, data: str) -> Upload:
    try:
        return Upload(name, "", memoryview(base64.b64decode(data, validate=True)))
    except ValueError:
        raise Impossible("the file's data is not base64") from None
