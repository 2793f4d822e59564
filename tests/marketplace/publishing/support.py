from html.parser import HTMLParser

from django.test import Client

from tests.marketplace.accounts.support import make_auth_headers, make_user, make_user_client


def call_api(method, path, body=None, headers=None):
    return getattr(Client(), method)(path, body, content_type="application/json", headers=headers)


def post_release(headers, document):
    return call_api("post", "/v0.1/publish", document, headers)


def create_publisher(name="ada"):
    user = make_user(name)
    return user, make_auth_headers(user)


def add_maintainer(owner, name, user):
    make_user_client(owner).post(f"/servers/{name}/manage", {"action": "maintainer", "username": user.username})
    assert make_user_client(user).post(f"/servers/{name}/invitation", {"accept": ""}).status_code == 302


class FormParser(HTMLParser):
    """Collects the values that a browser would submit for each form of a page."""

    def __init__(self):
        super().__init__()
        self.forms, self.textarea_name, self.select_name = [], None, None

    def handle_starttag(self, tag, attribute_pairs):
        attributes = dict(attribute_pairs)
        name, value = attributes.get("name"), attributes.get("value") or ""
        if tag == "form":
            self.forms.append({})
        elif not self.forms:
            return
        elif tag == "input" and name and (attributes.get("type") != "checkbox" or "checked" in attributes):
            self.forms[-1][name] = value
        elif tag == "textarea":
            self.textarea_name = name
        elif tag == "select":
            self.select_name = name
        elif tag == "option" and ("selected" in attributes or self.select_name not in self.forms[-1]):
            self.forms[-1][self.select_name] = value

    def handle_data(self, text):
        if self.textarea_name:
            self.forms[-1][self.textarea_name] = text.replace("\r\n", "\n").removeprefix("\n").replace("\n", "\r\n")
            self.textarea_name = None


def read_form(response, field_name):
    """Return the values of the first form in `response` that has the field `field_name`."""
    parser = FormParser()
    parser.feed(response.text)
    return next(values for values in parser.forms if field_name in values)


def open_draft(client, source):
    return read_form(client.post("/publish", {"source": source}), "rest")


def open_new_release(client, name):
    return read_form(client.get("/publish", {"after": name}), "rest")


def submit_release(client, values, **changes):
    return client.post("/publish", values | changes | {"publish": ""}, follow=True)


def request_preview(client, values, **changes):
    return client.post("/publish", values | changes | {"preview": ""})


def get_messages(response):
    return " ".join(str(message) for message in response.context["messages"])
