"""The conductor's Telegram connector: it renders a chat's entries, and passes on what people say and tap."""
