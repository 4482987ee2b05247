from tests.model.conftest import model  # noqa: F401
