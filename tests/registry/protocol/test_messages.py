import copy
import pickle

from registry.protocol.messages import NO_MESSAGE, MessageCode, join_messages, to_message

FRENCH = {
    MessageCode.TOOLS_FAILED.value: "Outils introuvables.",
    MessageCode.RPC_ERROR_WITH_CODE.value: "Erreur %(code)s de %(method)s : %(message)s.",
    MessageCode.ITEM_DUPLICATE.value: "%(item_type)s « %(name)s » en double.",
    "tool": "Outil",
}


def render_french(message):
    return message.render(lambda english: FRENCH.get(english, english))


def test_message_is_english_text_with_code_and_params():
    message = join_messages(MessageCode.TOOLS_FAILED(), NO_MESSAGE, MessageCode.HTTP_ERROR(status=503))

    assert message == "The tools could not be listed. The server returned HTTP 503."
    assert message.parts == [
        {"code": "tools_failed", "params": {}},
        {"code": "http_error", "params": {"status": "503"}},
    ]


def test_render_translates_item_type_and_no_other_param():
    rpc_error = MessageCode.RPC_ERROR_WITH_CODE(method="m", message="100%. The tools could not be listed", code=7)

    assert render_french(join_messages(MessageCode.TOOLS_FAILED(), rpc_error)) == (
        "Outils introuvables. Erreur 7 de m : 100%. The tools could not be listed."
    )
    assert render_french(MessageCode.ITEM_DUPLICATE(item_type="tool", name="tool")) == "Outil « tool » en double."


def test_plain_text_is_never_translated():
    for text in ("", "At 100%(x)s", MessageCode.TOOLS_FAILED.value):
        assert render_french(to_message(text)) == text


def test_params_lose_control_characters():
    assert MessageCode.DNS_FAILED(host="a\0\nb").parts[0]["params"] == {"host": "a b"}


def test_pickle_and_deepcopy_keep_parts():
    message = MessageCode.DNS_FAILED(host="a.example")

    for duplicate in (pickle.loads(pickle.dumps(message)), copy.deepcopy(message)):
        assert (duplicate, duplicate.parts) == (message, message.parts)
