from typing import Any

from django import forms
from django.conf import settings
from django.core.validators import URLValidator
from django.utils.translation import gettext_lazy as _

from marketplace.alerts.models import AlertSettings


class AlertSettingsForm(forms.ModelForm):
    class Meta:
        model = AlertSettings
        fields = ["by_email", "webhook_url"]
        help_texts = {"webhook_url": _("Optional. Each alert is sent to this URL as a signed JSON POST request.")}

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["webhook_url"].validators.append(URLValidator(["http", "https"]))
        if not settings.PLAZA_SENDS_MAIL:
            del self.fields["by_email"]
