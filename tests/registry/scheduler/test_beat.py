import subprocess
import sys

from tests.support.ports import allocate_port

SCRIPT = """
from datetime import timedelta

import time_machine
from celery.utils.imports import symbol_by_name

from marketplace.celery import app

sent = set()


class RecordingScheduler(symbol_by_name(app.conf.beat_scheduler)):
    producer = None

    def apply_entry(self, entry, producer=None):
        sent.add(entry.name)


with time_machine.travel("2027-01-01", tick=False) as clock:
    scheduler = RecordingScheduler(app)
    for step in (timedelta(), timedelta(hours=-1)):
        sent.clear()
        clock.shift(step)
        for _ in range(300):
            clock.shift(0.1)
            scheduler.tick()
        print(sent == set(app.conf.beat_schedule))
"""


def test_beat_sends_every_task_after_clock_steps_back(site):
    env = site.env | {"REDIS_URL": f"redis://127.0.0.1:{allocate_port()}/0"}  # Nothing connects to it.
    result = subprocess.run([sys.executable, "-c", SCRIPT], env=env, capture_output=True, text=True)
    assert result.stdout.split() == ["True", "True"], result.stderr
