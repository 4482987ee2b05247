"""Prompts that run at set times. `timing` loads the calendar, so it is imported only where a schedule exists."""
