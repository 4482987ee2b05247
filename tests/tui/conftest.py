from tests.web.conftest import rig, shared_rig, who  # noqa: F401
