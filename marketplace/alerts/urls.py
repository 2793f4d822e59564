from django.urls import path

from marketplace.alerts import api, views

app_name = "alerts"
urlpatterns = [
    path("account/alerts", views.list_alerts, name="list"),
    path("account/alerts/test", views.send_test_alert, name="test"),
    path("account/alerts/renew", views.rotate_secrets, name="renew"),
    path("feeds/<slug:key>/alerts.atom", views.serve_feed, name="feed"),
    path("api/v1/alerts", api.AlertListView.as_view(), name="api_list"),
]
