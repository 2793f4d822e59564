from django import forms
from django.utils.translation import gettext_lazy as _

URL_INPUT_ATTRIBUTES = {"inputmode": "url", "placeholder": "https://mcp.example.com/mcp", "spellcheck": "false"}


class CheckForm(forms.Form):
    # Not a URLField, which rejects the single-label hostnames of an intranet.
    url = forms.CharField(label=_("Server URL"), max_length=2000, widget=forms.TextInput(URL_INPUT_ATTRIBUTES))

    def clean_url(self) -> str:
        url = self.cleaned_data["url"]
        if "://" not in url:
            url = f"https://{url}"
        if not url.lower().startswith(("http://", "https://")) or len(url.split()) > 1:
            raise forms.ValidationError(_("Enter a URL that starts with https:// or http://."))
        return url
