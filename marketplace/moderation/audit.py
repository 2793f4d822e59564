from marketplace.accounts.models import User
from marketplace.moderation.models import AuditAction, AuditEntry


def record_action(actor: User | str, action: AuditAction, subject: str, detail: str = "") -> None:
    """Call it in the transaction of the change, so that both are committed or neither."""
    actor_field = {"user": actor} if isinstance(actor, User) else {"actor": actor}
    AuditEntry.objects.create(action=action, subject=subject, detail=detail, **actor_field)
