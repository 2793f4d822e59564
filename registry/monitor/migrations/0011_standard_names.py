from django.db import migrations, models

RENAMED_MODELS = {"Host": "RemoteHost", "Report": "ProbeReport", "Flip": "StatusChange"}
RENAMED_FIELDS = {
    "remotehost": {"size": "endpoint_count", "slowdown": "backoff_factor"},
    "endpoint": {
        "release_key": "source_release_id",
        "cause": "error_code",
        "reason": "error_message",
        "era": "protocol_variant",
        "listed_at": "capabilities_fetched_at",
        "error_status": "last_error_status",
        "error_cause": "last_error_code",
        "error_reason": "last_error_message",
        "error_since": "last_error_since",
        "full_due_at": "full_probe_due_at",
        "contacted": "was_contacted",
        "failures": "consecutive_failures",
        "hangs": "last_probe_timed_out",
        "doubted_since": "inconclusive_since",
        "counted": "uptime_status",
        "trusted_until": "observation_expires_at",
        "picked": "is_approved",
        "owner_proof": "declares_server_name",
    },
    "probereport": {"at": "probed_at"},
    "statuschange": {
        "at": "occurred_at",
        "old": "old_status",
        "new": "new_status",
        "cause": "error_code",
        "reason": "error_message",
    },
    "probeerror": {"at": "occurred_at", "cause": "error_code", "reason": "error_message"},
    "revision": {"at": "observed_at"},
    "credential": {"sealed": "encrypted_value"},
}
INDEXES = [
    models.Index(
        fields=["kind", "-is_approved", "address", "id", "error_code"],
        condition=models.Q(kind="package") & ~models.Q(error_code="unsupported_package"),
        name="endpoint_runnable",
    ),
    models.Index(
        fields=["error_code"], condition=models.Q(error_code="address_not_allowed"), name="endpoint_address_not_allowed"
    ),
    models.Index(fields=["due_at"], condition=models.Q(full_probe_due_at=None), name="endpoint_requested"),
]


class Migration(migrations.Migration):
    dependencies = [
        ("monitor", "0010_clock_step_indexes"),
        # These data migrations use the old field names.
        ("alerts", "0008_standing_outages"),
        ("profiles", "0004_pin_endpoints"),
        ("publishing", "0003_loan"),
    ]

    operations = [
        # RenameField does not update the indexes that name a field.
        migrations.RemoveIndex("endpoint", "endpoint_runnable"),
        migrations.RemoveIndex("endpoint", "endpoint_out_of_reach"),
        migrations.RemoveIndex("endpoint", "endpoint_requested"),
        *(migrations.RenameModel(old, new) for old, new in RENAMED_MODELS.items()),
        *(migrations.RenameField(model, *names) for model, fields in RENAMED_FIELDS.items() for names in fields.items()),
        *(migrations.AddIndex("endpoint", index) for index in INDEXES),
        migrations.AlterField("endpoint", "is_approved", models.BooleanField("Approved", default=False)),
        migrations.AlterField(
            "statuschange", "server", models.ForeignKey("catalog.Server", models.CASCADE, related_name="status_changes")
        ),
        migrations.RemoveConstraint("credential", "one_credential_an_origin"),
        migrations.AddConstraint(
            "credential", models.UniqueConstraint(fields=["server", "origin"], name="unique_credential_per_origin")
        ),
    ]
