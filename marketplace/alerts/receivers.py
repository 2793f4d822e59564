from datetime import datetime
from typing import Any
from uuid import uuid4

from allauth.account.signals import user_logged_in
from django.db.models.signals import post_save
from django.dispatch import receiver
from django.urls import reverse

from marketplace.accounts.models import User
from marketplace.alerts.models import Alert
from marketplace.alerts.services.outbox import build_alerts, create_alerts, exclude_existing_alerts
from marketplace.alerts.services.preferences import save_active_language
from marketplace.moderation.models import Report
from marketplace.publishing.models import Maintainer
from marketplace.publishing.signals import verification_failed


@receiver(user_logged_in)
def on_user_logged_in(user: User, **kwargs: Any) -> None:
    save_active_language(user)


@receiver(post_save, sender=Maintainer)
def on_maintainer_saved(instance: Maintainer, raw: bool, **kwargs: Any) -> None:
    if instance.is_pending and not raw:
        paths = {instance.user_id: reverse("publishing:dashboard")}
        alerts = build_alerts(Alert.Kind.INVITED, f"invited:{instance.server_id}", paths, server_id=instance.server_id)
        create_alerts(exclude_existing_alerts(alerts))


@receiver(post_save, sender=Report)
def on_report_saved(instance: Report, raw: bool, created: bool, **kwargs: Any) -> None:
    """Alert the moderators of a server's first open report. They see its later reports in the same list."""
    open_reports = Report.objects.filter(server=instance.server_id, state=Report.State.OPEN)
    if created and not raw and not open_reports.exclude(pk=instance.pk).exists():
        moderators = User.objects.with_perm("moderation.change_report").filter(is_staff=True)
        paths = {user.pk: reverse("admin:moderation_report_changelist") for user in moderators}
        create_alerts(build_alerts(Alert.Kind.REPORTED, f"report:{instance.pk}", paths, server_id=instance.server_id))


@receiver(verification_failed)
def on_verification_failed(user_id: int, namespace: str, failed_at: datetime, is_revoked: bool, **kwargs: Any) -> None:
    kind = Alert.Kind.REVOKED if is_revoked else Alert.Kind.UNVERIFIED
    paths = {user_id: reverse("publishing:namespaces")}
    create_alerts(build_alerts(kind, f"namespace:{uuid4()}", paths, subject=namespace, occurred_at=failed_at))
