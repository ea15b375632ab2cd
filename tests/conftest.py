import pytest

from trustrec_spark import session


@pytest.fixture(scope="session")
def spark():
    return session.start()
