"""Rich messages. Markdown becomes HTML, HTML becomes input blocks, and those are checked in one place."""
