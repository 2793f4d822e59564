from collections.abc import Sequence

from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.views import APIView

from marketplace.accounts.api.serializers import CurrentUserSerializer
from marketplace.accounts.authentication import TokenAuthentication
from marketplace.accounts.models import Scope, User
from marketplace.accounts.permissions import HasTokenScope, get_authenticated_user


class TokenScheme(OpenApiAuthenticationExtension):
    target_class = TokenAuthentication
    name = "token"

    def get_security_definition(self, auto_schema: AutoSchema) -> dict[str, str]:
        return {"type": "http", "scheme": "bearer", "description": "A token from /account/tokens."}


class TokenAPIView(APIView):
    # Session cookies are not accepted, so CSRF does not apply.
    authentication_classes = (TokenAuthentication,)
    permission_classes = (HasTokenScope,)
    read_scopes: Sequence[Scope] = ()
    write_scopes: Sequence[Scope] = ()

    @property
    def user(self) -> User:
        return get_authenticated_user(self.request)


class CurrentUserView(TokenAPIView):
    read_scopes = tuple(Scope)

    @extend_schema(summary="The token's owner and scopes", responses=CurrentUserSerializer, tags=["account"])
    def get(self, request: Request) -> Response:
        return Response(CurrentUserSerializer(request.auth).data)
