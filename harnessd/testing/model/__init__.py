"""A model server that answers from a script. See docs/fake-model.md."""

from harnessd.testing.model.request import Request
from harnessd.testing.model.script import Call, Reply, Rule, Script, ScriptSource, load_script
from harnessd.testing.model.server import ScriptedModel

__all__ = ["Call", "Reply", "Request", "Rule", "Script", "ScriptSource", "ScriptedModel", "load_script"]
