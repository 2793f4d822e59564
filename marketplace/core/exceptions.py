import math

from django.utils.translation import ngettext
from rest_framework.exceptions import Throttled


class RateLimited(Throttled):
    def __init__(self, seconds: float) -> None:
        minutes = math.ceil(seconds / 60)
        message = ngettext(
            "Too many requests. Try again in %(minutes)d minute.",
            "Too many requests. Try again in %(minutes)d minutes.",
            minutes,
        )
        super().__init__(detail=message % {"minutes": minutes})
        self.wait = math.ceil(seconds)
