from datetime import timedelta
from functools import partial

from registry.scheduler.runner import Job
from registry.search import services
from registry.search.categories.services import categorize_servers

JOBS = [
    Job("search.words", services.update_keyword_index, timedelta(seconds=2), lease=timedelta(minutes=5)),
    Job("search.categories", partial(categorize_servers, limit=2000), timedelta(seconds=5)),
    Job("search.vectors", services.update_vectors, timedelta(seconds=5), lease=timedelta(minutes=5)),
    Job("search.tidy", services.prune_index, timedelta(days=1)),
]
