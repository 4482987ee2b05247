"""OpenAI's Chat Completions API, which most other servers speak too."""
