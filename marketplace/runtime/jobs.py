"""Every periodic job. The embedded worker and Celery run the same list."""

from marketplace.accounts import tasks as accounts
from marketplace.alerts import tasks as alerts
from marketplace.profiles import tasks as profiles
from marketplace.publishing import tasks as publishing
from marketplace.servers import tasks as servers
from registry.catalog import tasks as catalog
from registry.mirror import tasks as mirror
from registry.monitor import tasks as monitor
from registry.search import tasks as search

JOBS = [
    *(accounts.JOBS + alerts.JOBS + profiles.JOBS + publishing.JOBS + servers.JOBS),
    *(catalog.JOBS + mirror.JOBS + monitor.JOBS + search.JOBS),
]
