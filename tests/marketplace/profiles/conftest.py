import pytest

from tests.marketplace.accounts.support import make_user, make_user_client
from tests.marketplace.profiles.support import ProfileApi
from tests.support.catalog import add_server


@pytest.fixture
def ada(db):
    return make_user("ada")


@pytest.fixture
def api(ada):
    return ProfileApi(ada)


@pytest.fixture
def user_client(ada):
    return make_user_client(ada)


@pytest.fixture
def weather(db):
    return add_server(tools=["forecast", "alerts"])
