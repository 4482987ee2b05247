"""How Telegram behaves, whether a bot or a user acts: posting, membership, polls, payments."""
