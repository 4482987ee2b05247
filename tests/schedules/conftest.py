from tests.conductor.conftest import agent  # noqa: F401
from tests.web.conftest import rig, shared_rig, who  # noqa: F401
