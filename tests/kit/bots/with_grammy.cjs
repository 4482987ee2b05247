// A grammY bot. With a port as its argument it serves a webhook; otherwise it polls.
const http = require("node:http");
const { Bot, InlineKeyboard, InlineQueryResultBuilder, InputFile, Keyboard, webhookCallback } = require("grammy");

const { TELEGRAM_API_URL: apiRoot, TELEGRAM_TOKEN: token } = process.env;
const bot = new Bot(token, { client: { apiRoot } });

bot.command("start", (ctx) =>
  ctx.reply(`<b>Hello</b>, ${ctx.from.first_name}`, {
    parse_mode: "HTML",
    reply_markup: new InlineKeyboard().text("Count", "count"),
  }),
);
bot.callbackQuery("count", async (ctx) => {
  await ctx.answerCallbackQuery("Counted");
  await ctx.editMessageText("Count: 1");
});
bot.command("bad", (ctx) =>
  ctx.reply("1.5", { parse_mode: "MarkdownV2" }).catch((error) => ctx.reply(`Refused: ${error.description}`)),
);
bot.command("menu", (ctx) => ctx.reply("Choose", { reply_markup: new Keyboard().text("Tea") }));
bot.on("message:document", async (ctx) => {
  const file = await ctx.getFile();
  const data = Buffer.from(await (await fetch(`${apiRoot}/file/bot${token}/${file.file_path}`)).arrayBuffer());
  await ctx.replyWithDocument(new InputFile(data, "copy.txt"), { caption: `It starts with: ${data.subarray(0, 11)}` });
});
bot.on("inline_query", (ctx) => {
  const title = `About ${ctx.inlineQuery.query}`;
  return ctx.answerInlineQuery([InlineQueryResultBuilder.article("1", title).text(title)]);
});
bot.command("buy", (ctx) => ctx.replyWithInvoice("Tea", "A cup", "tea", "XTR", [{ label: "Tea", amount: 5 }]));
bot.on("pre_checkout_query", (ctx) => ctx.answerPreCheckoutQuery(true));
bot.on("message:successful_payment", (ctx) => {
  const { total_amount, currency } = ctx.message.successful_payment;
  return ctx.reply(`Paid ${total_amount} ${currency}`);
});
bot.on("message:text", (ctx) => ctx.reply(`You said: ${ctx.message.text}`));

const port = Number(process.argv[2]);
if (port) {
  http
    .createServer(webhookCallback(bot, "http", { secretToken: "secret" }))
    .listen(port, "127.0.0.1", () => bot.api.setWebhook(`http://127.0.0.1:${port}/`, { secret_token: "secret" }));
} else {
  bot.start();
}
