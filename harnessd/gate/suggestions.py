"""The obvious allow rule for a command, such as `pytest *`, which an approval can grant for a conversation."""

import re

from harnessd.gate.programs import name_of
from harnessd.gate.words import Word

_PLAIN = re.compile(r"-m|[\w./:@+][\w./:@+-]{0,59}", re.ASCII)
# The word after one of these says what is run, so a rule that stopped here would allow anything.
_LEADS_ON = re.compile(
    r"python[\d.]*|node|ruby|perl|php|java|(ba|da|z)?sh|git|npm|npx|pnpm|yarn|bun|bunx|deno|cargo|go|pip[\d.]*"
    r"|uvx?|pipx|poetry|pdm|hatch|bundle|composer|dotnet|mvn|gradlew?|mix|docker|kubectl"
    r"|pypy[\d.]*|ipython3?|nodejs|tsx|ts-node|lua|Rscript|pipenv|conda|(micro)?mamba|pixi|mise|rustup"
    r"|-m|run|exec|x|dlx|tool|stash|bisect|submodule|foreach"
)
# What these do depends wholly on their arguments, and often cannot be undone.
_NO_RULE = re.compile(
    r"env|sudo|nohup|nice|time|eval|command|rm|rmdir|mv|cp|ln|dd|shred|truncate|tee|chmod|chown|p?kill|killall|find|sed|[gm]?awk|source|\."
    r"|reset|clean|checkout|restore|config|rebase|rsync"
)


def obvious_rule(words: list[Word]) -> str:
    """Empty if the command has none."""
    for count, word in enumerate(words, 1):
        if not (word.known and _PLAIN.fullmatch(word.text)) or _NO_RULE.fullmatch(name_of(word)):
            break
        if not _LEADS_ON.fullmatch(name_of(word)):
            return " ".join((*(each.text for each in words[:count]), "*"))
    return ""
