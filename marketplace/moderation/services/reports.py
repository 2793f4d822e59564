"""Reports, and moderation of single servers."""

from datetime import timedelta

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.translation import gettext as _

from marketplace.accounts.models import User
from marketplace.accounts.rate_limits import RateLimit, consume_rate_limit
from marketplace.moderation import audit
from marketplace.moderation.models import AuditAction, AuditEntry, Ban, Report
from marketplace.moderation.services import bans
from registry.catalog import change_log
from registry.catalog.models import Server
from registry.catalog.services import metadata

REPORT_LIMIT = RateLimit("report", 30, timedelta(hours=1))


def create_report(user: User, server: Server, reason: str, details: str) -> Report:
    """A user has at most one open report per server. A later one is appended to it, and the first `reason` is kept."""
    consume_rate_limit(REPORT_LIMIT, user)
    with change_log.acquire_write_lock():
        report, is_new = Report.objects.get_or_create(
            server=server, reporter=user, state=Report.State.OPEN, defaults={"reason": reason, "details": details}
        )
        addition = details if reason == report.reason else f"[{reason}] {details}".strip()
        if not is_new and f"\n\n{addition}\n\n" not in f"\n\n{report.details}\n\n":
            report.details = f"{report.details}\n\n{addition}".strip()
            report.save()
    return report


@transaction.atomic
def dismiss_report(moderator: User, report: Report) -> None:
    if not Report.objects.filter(pk=report.pk, state=Report.State.OPEN).update(state=Report.State.DISMISSED):
        raise ValidationError(_("This report is already closed."))
    audit.record_action(moderator, AuditAction.DISMISS, report.server.name, report.reason)


def hide_server(moderator: User, server: Server, message: str) -> None:
    with change_log.acquire_write_lock():
        metadata.update_metadata(server, hidden=True)
        Ban.servers.through.objects.filter(server=server).delete()  # Lifting a ban must no longer restore it.
        Report.objects.filter(server=server, state=Report.State.OPEN).update(state=Report.State.UPHELD)
        audit.record_action(moderator, AuditAction.HIDE, server.name, message)


def get_hidden_message(server: Server) -> str:
    """Return the moderator's message. Report details and reporters are visible only to moderators."""
    decisions = AuditEntry.objects.filter(subject=server.name, action__in=(AuditAction.HIDE, AuditAction.RESTORE))
    last_decision, ban = decisions.order_by("id").last(), bans.find_ban(server.namespace)
    return (last_decision and last_decision.detail) or (ban and ban.message) or ""


def restore_server(moderator: User, server: Server) -> None:
    with change_log.acquire_write_lock():
        if ban := bans.find_ban(server.namespace):
            raise ValidationError(_("Lift the ban on %(namespace)s first.") % {"namespace": ban.namespace})
        if not Server.objects.filter(pk=server.pk, hidden=True).exists():
            raise ValidationError(_("This server is not hidden."))
        metadata.update_metadata(server, hidden=False)
        audit.record_action(moderator, AuditAction.RESTORE, server.name)
