"""Conversation logic. It writes the entries of a chat, and every front end only renders them."""
