import pytest

from tests.marketplace.accounts.support import PASSWORD, make_user


@pytest.fixture
def ada(db):
    return make_user("ada", password=PASSWORD)


@pytest.fixture
def private(settings):
    settings.PLAZA_PRIVATE = True
