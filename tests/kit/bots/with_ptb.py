"""A python-telegram-bot bot. With a port as its argument it serves a webhook; otherwise it polls."""

import os
import sys

from telegram import (
    InlineKeyboardButton,
    InlineKeyboardMarkup,
    InlineQueryResultArticle,
    InputTextMessageContent,
    LabeledPrice,
    ReplyKeyboardMarkup,
)
from telegram.error import BadRequest
from telegram.ext import (
    Application,
    CallbackQueryHandler,
    CommandHandler,
    InlineQueryHandler,
    MessageHandler,
    PreCheckoutQueryHandler,
    filters,
)


async def start(update, _context):
    keyboard = InlineKeyboardMarkup.from_button(InlineKeyboardButton("Count", callback_data="count"))
    await update.message.reply_html(
        f"<b>Hello</b>, {update.effective_user.mention_html()}", reply_markup=keyboard
    )


async def count(update, _context):
    await update.callback_query.answer("Counted")
    await update.callback_query.edit_message_text("Count: 1")


async def bad(update, _context):
    try:
        await update.message.reply_markdown_v2("1.5")
    except BadRequest as error:
        await update.message.reply_text(f"Refused: {error.message}")


async def menu(update, _context):
    await update.message.reply_text("Choose", reply_markup=ReplyKeyboardMarkup([["Tea", "Coffee"]]))


async def document(update, _context):
    data = bytes(await (await update.message.document.get_file()).download_as_bytearray())
    await update.message.reply_document(data, f"It starts with: {data[:11].decode()}", filename="copy.txt")


async def inline(update, _context):
    title = f"About {update.inline_query.query}"
    await update.inline_query.answer([InlineQueryResultArticle("1", title, InputTextMessageContent(title))])


async def buy(update, _context):
    await update.message.reply_invoice("Tea", "A cup", "tea", "XTR", [LabeledPrice("Tea", 5)])


async def checkout(update, _context):
    await update.pre_checkout_query.answer(ok=True)


async def paid(update, _context):
    payment = update.message.successful_payment
    await update.message.reply_text(f"Paid {payment.total_amount} {payment.currency}")


async def echo(update, _context):
    await update.message.reply_text(f"You said: {update.message.text}")


api = os.environ["TELEGRAM_API_URL"]
builder = Application.builder().token(os.environ["TELEGRAM_TOKEN"])
application = builder.base_url(f"{api}/bot").base_file_url(f"{api}/file/bot").build()
application.add_handlers(
    [
        *(CommandHandler(command.__name__, command) for command in (start, bad, menu, buy)),
        CallbackQueryHandler(count),
        InlineQueryHandler(inline),
        PreCheckoutQueryHandler(checkout),
        MessageHandler(filters.Document.ALL, document),
        MessageHandler(filters.SUCCESSFUL_PAYMENT, paid),
        MessageHandler(filters.TEXT, echo),
    ]
)
if sys.argv[1:]:
    port = int(sys.argv[1])
    application.run_webhook("127.0.0.1", port, webhook_url=f"http://127.0.0.1:{port}/", secret_token="secret")
else:
    application.run_polling(drop_pending_updates=True)
