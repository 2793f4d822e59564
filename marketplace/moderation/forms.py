from django import forms
from django.utils.translation import gettext_lazy as _

from marketplace.moderation.models import Report


class ReportForm(forms.Form):
    reason = forms.ChoiceField(label=_("Reason"), choices=Report.Reason.choices, widget=forms.RadioSelect)
    details = forms.CharField(label=_("Details"), max_length=4000, required=False, widget=forms.Textarea({"rows": 5}))
