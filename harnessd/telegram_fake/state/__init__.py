"""What the fake remembers: bots, users, chats, messages, files and pending updates."""
