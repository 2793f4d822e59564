from drf_spectacular.utils import extend_schema
from rest_framework.request import Request
from rest_framework.response import Response

from marketplace.accounts.api.views import TokenAPIView
from marketplace.accounts.models import Scope
from marketplace.alerts.serializers import AlertListSerializer
from marketplace.core.api.exceptions import ErrorSerializer


class AlertListView(TokenAPIView):
    read_scopes = (Scope.READ, Scope.SYNC)

    @extend_schema(
        operation_id="list_alerts", responses={200: AlertListSerializer, 401: ErrorSerializer, 403: ErrorSerializer}
    )
    def get(self, request: Request) -> Response:
        """List your last 100 alerts, the newest first."""
        alerts = self.user.alerts.sort_newest_first()
        return Response(AlertListSerializer({"count": alerts.count(), "results": alerts[:100]}).data)
