from rest_framework import serializers

from marketplace.alerts.models import Alert


class AlertSerializer(serializers.Serializer):
    """An alert, as the API lists it and as webhooks receive it."""

    id = serializers.UUIDField(source="uuid")
    type = serializers.CharField(source="kind", help_text=", ".join(f"`{kind}`" for kind in Alert.Kind))
    timestamp = serializers.DateTimeField(source="occurred_at")
    server = serializers.CharField(allow_null=True)
    endpoint = serializers.CharField(source="endpoint_address", allow_null=True, help_text="A URL or a package.")
    text = serializers.CharField(source="title")
    details = serializers.ListField(source="text_lines", child=serializers.CharField())
    url = serializers.URLField(source="get_absolute_url")


class AlertListSerializer(serializers.Serializer):
    count = serializers.IntegerField()
    results = AlertSerializer(many=True)
