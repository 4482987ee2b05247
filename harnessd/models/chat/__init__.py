"""OpenAI's Chat Completions API, which most other servers speak too."""

from harnessd.models.api import Api
from harnessd.models.chat.reply import ChatReader
from harnessd.models.chat.request import write

API = Api("/chat/completions", write, ChatReader)
