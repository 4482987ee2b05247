// The client's own behaviour, against a grammY bot. test_grammy.py runs it.
import assert from "node:assert/strict";
import { test } from "node:test";
import { Bot, InlineKeyboard, Keyboard } from "grammy";
import { ControlError, ExpectationFailed, FakeTelegram } from "harnessd-telegram";

async function start(t) {
  const telegram = await FakeTelegram.connect({ timeout: 60 });
  const bot = new Bot(telegram.token, { client: { apiRoot: telegram.url } });
  bot.command("bad", (ctx) => ctx.reply("1.5", { parse_mode: "MarkdownV2" }).catch(() => ctx.reply("sorry")));
  bot.command("phone", (ctx) => ctx.reply("?", { reply_markup: new Keyboard().requestContact("📱 Share") }));
  bot.command("buy", (ctx) => ctx.replyWithInvoice("Tea", "A cup", "tea", "XTR", [{ label: "Tea", amount: 1 }]));
  bot.command("app", (ctx) => ctx.reply("?", { reply_markup: new InlineKeyboard().webApp("Shop", "https://example.org/") }));
  bot.on("pre_checkout_query", (ctx) => ctx.answerPreCheckoutQuery(false, { error_message: "Sold out" }));
  bot.on("inline_query", (ctx) =>
    ctx.answerInlineQuery([{ type: "article", id: "a", title: "A", input_message_content: { message_text: "chosen" } }]),
  );
  bot.command("secret", async (ctx) => {
    const there = { chat_id: ctx.chatId, receiver_user_id: ctx.from.id };
    const sent = await ctx.api.raw.sendMessage({ ...there, text: "Psst", disable_notification: true });
    await ctx.api.raw.editEphemeralMessageText({ ...there, ephemeral_message_id: sent.ephemeral_message_id, text: "Gone" });
  });
  bot.on(":contact", (ctx) => ctx.reply(ctx.msg.contact.phone_number));
  bot.on(":document", (ctx) => ctx.copyMessage(ctx.chatId, { caption: `${ctx.msg.document.file_size} bytes` }));
  bot.on(":text", (ctx) => ctx.reply(`${ctx.from.id}${ctx.from.is_premium ? "*" : ""}: ${ctx.msg.text}`));
  bot.start();
  t.after(() => bot.stop());
  await telegram.waitForBot();
  return telegram;
}

test("an old reply never passes for a new one, and a failure says what happened", async (t) => {
  const telegram = await start(t);
  await telegram.send("/bad");
  await telegram.expectCall("sendMessage", { status: 200 });
  await assert.rejects(telegram.expect("1.5", { timeout: 0 }), /wrote instead:\s+"sorry"\s+Telegram refused:\s+sendMessage -> 400/);
  const reply = await telegram.expect(/^sor+y$/);
  await assert.rejects(telegram.expect("sorry", { timeout: 0.05 }), ExpectationFailed);
  await assert.rejects(telegram.tap("Nothing", { on: reply }), ControlError);
  assert.equal((await telegram.errors()).length, 1);
});

test("keyboards, files, inline queries and payments", async (t) => {
  const telegram = await start(t);
  await telegram.send("/phone");
  await telegram.press("Share", "+1555");
  await telegram.expect("+1555");
  await telegram.sendFile(new Uint8Array(3), "a.bin");
  assert.equal((await telegram.expect("3 bytes")).raw.document.file_name, "a.bin");
  await telegram.choose((await telegram.inlineQuery("a"))[0].id);
  await telegram.expect("1000: chosen");
  await telegram.send("/app");
  assert.match((await telegram.openApp("Shop")).init_data, /^query_id=.*&hash=[0-9a-f]{64}$/);
  await telegram.send("/buy");
  assert.equal(await telegram.pay((await telegram.expectCall("sendInvoice")).result.message_id), "Sold out");
});

test("other users and groups", async (t) => {
  const telegram = await start(t);
  const group = await telegram.group("Team", "supergroup", { bot_status: "administrator" });
  const guest = telegram.user(2000, group.chatId);
  await guest.setUser({ premium: true });
  const id = await guest.send("hi");
  await group.react(await group.expect("2000*: hi"), "👍");
  assert.equal((await group.messages()).find((message) => message.id === id).fromBot, false);
  await guest.send("/secret");
  await telegram.expectCall("editEphemeralMessageText");
  await assert.rejects(group.expect("Psst", { timeout: 0 }), ExpectationFailed);
  assert.equal((await guest.expect("Psst")).silent, true);
  await guest.expect("Gone");
  assert.equal((await guest.profile()).user.is_premium, true);
});
