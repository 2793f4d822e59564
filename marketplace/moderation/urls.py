from django.urls import path

from marketplace.moderation import views

app_name = "moderation"
urlpatterns = [path("servers/<server:name>/report", views.report_server, name="report")]
