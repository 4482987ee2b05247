"""The participant ids and chat keys of Telegram's users, groups and topics."""

from harnessd.conductor.chat.service import own_chat


def participant(user_id: int) -> str:
    return f"telegram:{user_id}"


def chat_key(telegram_id: int, topic: int = 0) -> str:
    if topic:
        return f"telegram:{telegram_id}:{topic}"
    return own_chat(participant(telegram_id)) if telegram_id > 0 else f"telegram:{telegram_id}"
