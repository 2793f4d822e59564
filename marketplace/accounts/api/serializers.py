from rest_framework import serializers

from marketplace.accounts.models import Scope


class TokenSerializer(serializers.Serializer):
    name = serializers.CharField()
    expires_at = serializers.DateTimeField(allow_null=True)


class CurrentUserSerializer(serializers.Serializer):
    username = serializers.CharField(source="user.username")
    namespace = serializers.CharField(source="user.namespace")
    scopes = serializers.ListField(child=serializers.ChoiceField(Scope.values))
    token = TokenSerializer(source="*")
