from django.urls import path

from marketplace.publishing.views import manage, namespaces, publish

app_name = "publishing"
urlpatterns = [
    path("publish", publish.publish_server, name="publish"),
    path("dashboard", manage.show_dashboard, name="dashboard"),
    path("namespaces", namespaces.show_namespaces, name="namespaces"),
    path("namespaces/<int:verification_id>/remove", namespaces.remove_namespace, name="remove_namespace"),
    path("servers/<server:name>/manage", manage.show_manage_page, name="manage"),
    path("servers/<server:name>/claim", manage.claim_server, name="claim"),
    path("servers/<server:name>/invitation", manage.handle_invitation, name="invitation"),
]
