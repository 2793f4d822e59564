from django import template

from marketplace.accounts.models import User

MAX_BADGE_COUNT = 99

register = template.Library()


@register.simple_tag
def unread_alert_count(user: User) -> str:
    count = user.alerts.filter(is_read=False)[: MAX_BADGE_COUNT + 1].count()
    return f"{MAX_BADGE_COUNT}+" if count > MAX_BADGE_COUNT else str(count or "")
