"""The trackers and forums: a folder for each, with what it sends (`webhooks`) and what it accepts (`api`).

Only the `api` modules import the HTTP client, so the receiver never loads it.
"""
