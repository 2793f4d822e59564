from collections.abc import Mapping
from functools import partial
from typing import Any

from django import forms
from django.core.validators import MaxLengthValidator
from django.utils.text import normalize_newlines
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from marketplace.publishing.services.metadata import DETAIL_NAMES, Details, compute_digest, get_detail_texts
from marketplace.publishing.validation.documents import MAX_STATUS_MESSAGE_LENGTH, MAX_TEXT_BYTES, format_secret_error
from marketplace.publishing.validation.secrets import contains_secret, find_secrets_with_lines
from registry.catalog import readmes
from registry.catalog.categories import Category
from registry.catalog.models import Lifecycle, Server
from registry.catalog.serializers import MAX_TAG_LENGTH, MAX_TAGS

CODE_ATTRS = {"class": "mono", "spellcheck": "false", "autocapitalize": "off"}
MAX_REPORTED_LINES = 20
HiddenField = partial(forms.CharField, required=False, widget=forms.HiddenInput)


# Long fields use validators, because `max_length` makes a browser truncate pasted text without notice.
class PasteForm(forms.Form):
    source = forms.CharField(
        label=_("URL, package, server.json or host config"),
        validators=[MaxLengthValidator(MAX_TEXT_BYTES)],
        widget=forms.Textarea(
            CODE_ATTRS | {"rows": 6, "placeholder": "https://mcp.example.com/mcp", "autofocus": True}
        ),
        help_text=_("The text is sent to this site but not stored. Remove any secrets first."),
    )


class DetailsForm(forms.Form):
    """Only the fields that the user changed are validated, and `details` holds only those."""

    category = forms.ChoiceField(label=_("Category"), required=False, choices=[("", _("Automatic")), *Category.choices])
    tags = forms.CharField(label=_("Tags"), required=False, help_text=_("Separated by commas."))
    readme = forms.CharField(
        label="README",
        required=False,
        strip=False,
        widget=forms.Textarea(CODE_ATTRS | {"rows": 8}),
        help_text=_("Markdown. Images and scripts are removed."),
    )
    # The digest of each field's stored text when the form was rendered.
    base_category = HiddenField()
    base_tags = HiddenField()
    base_readme = HiddenField()

    secrets_digest = ""  # Identifies the suspected secrets in `readme`, so that a confirmation covers only those.
    conflicts: list[tuple[forms.BoundField, str]]

    @staticmethod
    def get_initial_values(server: Server) -> dict[str, str]:
        texts = get_detail_texts(server)
        return texts | {f"base_{name}": compute_digest(text) for name, text in texts.items()}

    def get_base_digests(self) -> dict[str, str]:
        return {name: digest for name in DETAIL_NAMES if (digest := self.data.get(f"base_{name}"))}

    @property
    def has_confirmed_examples(self) -> bool:
        return self.data.get("confirmed_examples") == self.secrets_digest

    def clean(self) -> None:
        base_digests = self.get_base_digests()
        parsers: dict[str, Any] = {"category": str, "tags": self._parse_tags, "readme": self._parse_readme}
        changes: dict[str, Any] = {}
        for name, parse in parsers.items():
            text = self.cleaned_data.get(name)
            if name in self.data and text is not None and compute_digest(text) != base_digests.get(name):
                try:
                    changes[name] = parse(text)
                except forms.ValidationError as error:
                    self.add_error(name, error)
        changed_digests = {name: base_digests[name] for name in changes.keys() & base_digests}
        self.details = Details(**changes, base_digests=changed_digests)

    def add_conflicts(self, stored_texts: Mapping[str, str]) -> None:
        """Show `stored_texts` beside the user's own, and let the next submission overwrite them."""
        digests = self.get_base_digests() | {name: compute_digest(text) for name, text in stored_texts.items()}
        self.data = dict(self.data.items()) | {f"base_{name}": digest for name, digest in digests.items()}
        self.conflicts = [(self[name], text) for name, text in stored_texts.items()]
        for name in stored_texts:
            self.add_error(name, _("The saved value changed while you were editing. Submit again to replace it."))

    def _parse_tags(self, text: str) -> list[str]:
        tags = [tag.strip() for tag in text.replace("，", ",").split(",") if tag.strip()]
        if len(tags) > MAX_TAGS or any(len(tag) > MAX_TAG_LENGTH for tag in tags):
            message = _("Use at most %(count)d tags of at most %(length)d characters.")
            raise forms.ValidationError(message % {"count": MAX_TAGS, "length": MAX_TAG_LENGTH})
        if contains_secret(text):
            raise forms.ValidationError(format_secret_error())
        return tags

    def _parse_readme(self, text: str) -> readmes.RenderedReadme:
        source = normalize_newlines(text)
        MaxLengthValidator(readmes.MAX_LENGTH)(source)
        if secrets := list(find_secrets_with_lines(source)):
            self.secrets_digest = compute_digest("\n".join(sorted({secret for _line, secret in secrets})))
            if not self.has_confirmed_examples:
                line_numbers = list(dict.fromkeys(line for line, _secret in secrets))[:MAX_REPORTED_LINES]
                message = _("Possible secret on line %(line)d. If it is real, remove it and revoke it.")
                raise forms.ValidationError([message % {"line": line} for line in line_numbers])
        readme = readmes.render_readme(source)
        if readme.error:
            raise forms.ValidationError(gettext(readme.error))
        return readme


class StatusForm(forms.Form):
    version = forms.ChoiceField(label=_("Version"), required=False)
    status = forms.ChoiceField(label=_("New status"), choices=Lifecycle.choices, initial=Lifecycle.DEPRECATED)
    message = forms.CharField(
        label=_("Message to users"),
        required=False,
        validators=[MaxLengthValidator(MAX_STATUS_MESSAGE_LENGTH)],
        help_text=_("For example, the name of a replacement."),
    )

    def __init__(self, server: Server, *args: Any) -> None:
        super().__init__(*args)
        releases = server.releases.order_by("-published_at").values_list("version", "status")
        versions = [(version, f"{version} · {Lifecycle(status).label}") for version, status in releases]
        self.fields["version"].choices = [("", _("All versions")), *versions]  # type: ignore[attr-defined]


class MaintainerForm(forms.Form):
    username = forms.CharField(label=_("Username"), max_length=100, widget=forms.TextInput(CODE_ATTRS))


class CredentialForm(forms.Form):
    url = forms.ChoiceField(label=_("URL"))
    header = forms.CharField(label=_("Header"), initial="Authorization", max_length=100)
    value = forms.CharField(
        label=_("Value"),
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text=_("The complete header value, including “Bearer ” if the server requires it."),
    )
    publishes_instructions = forms.BooleanField(
        label=_("Also publish the server's instructions"),
        required=False,
        help_text=_("With authentication, the instructions may contain account details."),
    )

    def __init__(self, server: Server, *args: Any) -> None:
        super().__init__(*args)
        remotes = server.document.get("remotes", ())
        self.urls = [remote["url"] for remote in remotes if "{" not in remote.get("url", "{")]
        self.fields["url"].choices = [(url, url) for url in self.urls]  # type: ignore[attr-defined]


class GitHubForm(forms.Form):
    token = forms.CharField(
        label=_("GitHub token"),
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text=_("It is used once and not stored. It needs no scope, or read:org for organizations that you own."),
    )

    def __init__(self, has_connected_account: bool) -> None:
        super().__init__()
        self.fields["token"].required = not has_connected_account
