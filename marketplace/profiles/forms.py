from typing import Any

from django import forms
from django.core.validators import MaxLengthValidator
from django.utils.translation import gettext_lazy as _

from marketplace.profiles.models import Profile
from marketplace.profiles.services.profiles import MAX_SERVERS


class ProfileNameForm(forms.Form):
    name = forms.CharField(label=_("Name"), help_text=_("Such as “coding” or “research”."))


class ProfileSettingsForm(ProfileNameForm):
    description = forms.CharField(label=_("Description"), validators=[MaxLengthValidator(300)], required=False)
    pause_when_down = forms.BooleanField(
        label=_("Pause servers that are down"),
        required=False,
        help_text=_("Sync removes them from your hosts, and restores them when they are up."),
    )

    def __init__(self, profile: Profile, data: Any = None) -> None:
        super().__init__(data, initial={name: getattr(profile, name) for name in self.base_fields})
        if profile.is_default:
            del self.fields["name"]
        for field in self.fields.values():
            field.show_hidden_initial = True

    @property
    def changes(self) -> dict[str, Any]:
        """The fields that the user edited. Another tab may have changed the others."""
        return {name: self.cleaned_data[name] for name in self.changed_data}


class ListField(forms.Field):
    """A repeated form field. `item_field` validates each value."""

    widget = forms.MultipleHiddenInput

    def __init__(self, item_field: forms.Field) -> None:
        super().__init__(required=False)
        self.item_field = item_field

    def to_python(self, value: Any) -> list[Any]:
        return [self.item_field.clean(item) for item in (value or [])[:MAX_SERVERS] if item]


class MatchForm(forms.Form):
    host = ListField(forms.CharField(max_length=300))
    package = ListField(forms.CharField(max_length=300))


class ImportForm(ProfileNameForm):
    endpoint = ListField(forms.IntegerField(min_value=1, max_value=2**62))
