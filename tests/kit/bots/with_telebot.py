"""A pyTelegramBotAPI bot. With a port as its argument it serves a webhook; otherwise it polls."""

import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer

import telebot
from telebot import apihelper, types, util

apihelper.API_URL = os.environ["TELEGRAM_API_URL"] + "/bot{0}/{1}"
apihelper.FILE_URL = os.environ["TELEGRAM_API_URL"] + "/file/bot{0}/{1}"
bot = telebot.TeleBot(os.environ["TELEGRAM_TOKEN"])


@bot.message_handler(commands=["start"])
def start(message):
    keyboard = util.quick_markup({"Count": {"callback_data": "count"}})
    text = f"<b>Hello</b>, {util.user_link(message.from_user)}"
    bot.send_message(message.chat.id, text, parse_mode="HTML", reply_markup=keyboard)


@bot.callback_query_handler()
def count(query):
    bot.answer_callback_query(query.id, "Counted")
    bot.edit_message_text("Count: 1", query.message.chat.id, query.message.id)


@bot.message_handler(commands=["bad"])
def bad(message):
    try:
        bot.reply_to(message, "1.5", parse_mode="MarkdownV2")
    except apihelper.ApiTelegramException as error:
        bot.reply_to(message, f"Refused: {error.description}")


@bot.message_handler(commands=["menu"])
def menu(message):
    bot.reply_to(message, "Choose", reply_markup=types.ReplyKeyboardMarkup().add("Tea", "Coffee"))


@bot.message_handler(content_types=["document"])
def document(message):
    data = bot.download_file(bot.get_file(message.document.file_id).file_path)
    caption = f"It starts with: {data[:11].decode()}"
    bot.send_document(message.chat.id, data, caption=caption, visible_file_name="copy.txt")


@bot.inline_handler(lambda _query: True)
def inline(query):
    title = f"About {query.query}"
    result = types.InlineQueryResultArticle("1", title, types.InputTextMessageContent(title))
    bot.answer_inline_query(query.id, [result])


@bot.message_handler(commands=["buy"])
def buy(message):
    bot.send_invoice(message.chat.id, "Tea", "A cup", "tea", None, "XTR", [types.LabeledPrice("Tea", 5)])


@bot.pre_checkout_query_handler(lambda _query: True)
def checkout(query):
    bot.answer_pre_checkout_query(query.id, ok=True)


@bot.message_handler(content_types=["successful_payment"])
def paid(message):
    payment = message.successful_payment
    bot.reply_to(message, f"Paid {payment.total_amount} {payment.currency}")


@bot.message_handler()
def echo(message):
    bot.reply_to(message, f"You said: {message.text}")


class Webhook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        is_telegram = self.headers["X-Telegram-Bot-Api-Secret-Token"] == "secret"
        if is_telegram:
            bot.process_new_updates([types.Update.de_json(body.decode())])
        self.send_response(200 if is_telegram else 403)
        self.end_headers()


if sys.argv[1:]:
    server = HTTPServer(("127.0.0.1", int(sys.argv[1])), Webhook)
    bot.set_webhook(f"http://127.0.0.1:{server.server_port}/", secret_token="secret")
    server.serve_forever()
else:
    bot.infinity_polling()
