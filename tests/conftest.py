import pytest
from threadpoolctl import threadpool_limits

from faultwatch.app.scoring import warm_up
from tests.harness import Postgres, Server


@pytest.fixture(scope="session", autouse=True)
def one_blas_thread():
    import scipy.linalg  # noqa: F401 (its BLAS must be loaded to be limited)

    threadpool_limits(1)


def pytest_sessionstart(session):
    if not hasattr(session.config, "workerinput") and not warm_up.is_compiled():
        warm_up.load()  # once, and not in every worker and server


@pytest.fixture(scope="session")
def postgres():
    with Postgres("-c", "fsync=off") as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request, tmp_path):
    """The location of an empty database of each kind."""
    if request.param == "sqlite":
        return str(tmp_path / "faultwatch.db")
    return request.getfixturevalue("postgres").new_database()


@pytest.fixture
def server(tmp_path):
    """A real `faultwatch serve` with default settings."""
    with Server(tmp_path) as running:
        yield running
