from marketplace.servers import statistics
from registry.scheduler.runner import Job

JOBS = [Job("count the catalog", statistics.refresh_statistics, statistics.REFRESH_INTERVAL)]
