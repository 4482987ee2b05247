"""The trackers and forums: what they send, and (in `api`) what they accept.

Only `api` imports the HTTP client, so the receiver never loads it.
"""
