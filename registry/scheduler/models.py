from django.db import models
from django.utils import timezone


class Leased(models.Model):
    """A unit of work. A claim moves `due_at` to the end of the lease, so a killed process's work becomes due again."""

    due_at = models.DateTimeField(default=timezone.now, null=True, db_index=True)

    class Meta:
        abstract = True


class JobState(Leased):
    name = models.CharField(max_length=100, unique=True)
    finished_at = models.DateTimeField(null=True)
    error = models.TextField(default="")
