"""Chart geometry. Charts are plain SVG, so they need no script and no inline style."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

WIDTH, HEIGHT = 1000, 100


@dataclass(frozen=True)
class Bar:
    label: object
    count: int
    url: str = ""
    css_class: str = "tone-accent"


@dataclass(frozen=True)
class LineChart:
    stroke: str  # `stroke`, `fill` and `dots` are SVG paths in a WIDTH by HEIGHT box.
    fill: str
    dots: str  # The last point of each segment, which makes a segment of one point visible.
    ticks: tuple[float, float, float]  # In descending order.
    start: datetime
    end: datetime


def build_line_chart(
    points: Sequence[tuple[datetime, float]], start: datetime, end: datetime, max_gap: timedelta = timedelta.max
) -> LineChart:
    """Start a new segment where two points are more than `max_gap` apart, so that unobserved time stays empty."""
    axis_max = _round_axis_max(max(value for _, value in points))
    segments: list[list[str]] = []
    previous = None
    for timestamp, value in points:
        if previous is None or timestamp - previous > max_gap:
            segments.append([])
        x_fraction = min(max((timestamp - start) / (end - start), 0), 1) if end > start else 1
        segments[-1].append(f"{x_fraction * WIDTH:.0f},{HEIGHT - value / axis_max * HEIGHT:.1f}")
        previous = timestamp
    stroke = "".join(f"M{' '.join(segment)}" for segment in segments)
    fill = "".join(f"M{segment[0].split(',')[0]},{HEIGHT} {' '.join(segment)}V{HEIGHT}Z" for segment in segments)
    dots = "".join(f"M{segment[-1]}h0.01" for segment in segments)
    return LineChart(stroke, fill, dots, (axis_max, axis_max / 2, 0), start, end)


def _round_axis_max(value: float) -> float:
    """Round `value` up to a round number whose half is also an integer."""
    unit = 10 ** math.floor(math.log10(max(value, 1)))
    return next(step * unit for step in (1, 2, 3, 4, 6, 8, 10) if step * unit >= value and step * unit % 2 == 0)
