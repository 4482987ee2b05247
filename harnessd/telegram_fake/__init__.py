"""A fake of the Telegram Bot API, with the user's side on a control socket."""
