"""What Telegram's users do, and what they see."""
