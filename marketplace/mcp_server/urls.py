from django.urls import re_path

from marketplace.mcp_server import views

app_name = "mcp_server"
urlpatterns = [re_path(r"^mcp/?$", views.handle_request, name="endpoint")]
