import re

from tests.marketplace.accounts.support import make_user, make_user_client
from tests.marketplace.publishing.support import read_form

PAGE_PATH = "/account/registries"


def test_repeated_submission_creates_no_second_url_and_restores_no_revoked_one(db, time_machine):
    time_machine.move_to("2030-01-01")
    user = make_user()
    client = make_user_client(user)
    values = read_form(client.get(PAGE_PATH), "profile")
    urls = {re.search(r"/r/[\w-]{32}", client.post(PAGE_PATH, values).text)[0] for _ in range(2)}
    assert (len(urls), user.registry_links.count()) == (1, 1)
    client.post(f"{PAGE_PATH}/{user.registry_links.get().pk}/revoke")
    assert (client.post(PAGE_PATH, values).status_code, user.registry_links.count()) == (302, 0)
    values = read_form(client.get(PAGE_PATH), "profile")
    assert client.post(PAGE_PATH, values).status_code == 200
    time_machine.shift(60)
    assert (client.post(PAGE_PATH, values).status_code, user.registry_links.count()) == (302, 1)
