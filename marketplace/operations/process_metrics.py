"""Request and process metrics, summed over the web processes of one `plaza serve`."""

import os
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from prometheus_client import ProcessCollector
from prometheus_client.core import Metric
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

DIRECTORY_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
NON_ADDITIVE_METRICS = {"process_start_time_seconds"}


def register_web_process() -> None:
    if directory := os.environ.get(DIRECTORY_VARIABLE):
        Path(directory, f"{os.getpid()}.pid").touch()


def get_process_collectors(request_histogram: Collector) -> list[Collector]:
    if directory := os.environ.get(DIRECTORY_VARIABLE):
        return [MultiProcessCollector(None, directory), SummedProcessCollector(Path(directory))]
    return [request_histogram, ProcessCollector(registry=None)]


class SummedProcessCollector(Collector):
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def collect(self) -> Iterator[Metric]:
        metrics_by_name = defaultdict(list)
        for pid_file in self.directory.glob("*.pid"):
            for metric in ProcessCollector(pid=partial(int, pid_file.stem), registry=None).collect():
                metrics_by_name[metric.name].append(metric)
        for name, metrics in metrics_by_name.items():
            combine = min if name in NON_ADDITIVE_METRICS else sum
            total = Metric(name, metrics[0].documentation, metrics[0].type)
            total.add_sample(metrics[0].samples[0].name, {}, combine(metric.samples[0].value for metric in metrics))
            yield total
