import pytest

from registry.db.bulk import update_rows
from registry.mirror.models import Mirror
from registry.protocol.messages import NO_MESSAGE, MessageCode

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("message", [MessageCode.DNS_FAILED(host="例.example"), NO_MESSAGE])
def test_probe_message_field_keeps_parts_in_save_and_bulk_update(message):
    first, second = Mirror.objects.create(url="a", error=message), Mirror.objects.create(url="b", error="other")
    second.error = message
    update_rows([second], ["error"])

    assert [row.error.parts for row in Mirror.objects.all()] == [message.parts] * 2
    assert set(Mirror.objects.filter(error=message)) == {first, second}


def test_probe_message_field_stores_plain_text_verbatim():
    Mirror.objects.create(url="a", error='[{"code": 550} Mailbox unavailable')

    assert Mirror.objects.get().error == '[{"code": 550} Mailbox unavailable'
