from django.urls import path

from marketplace.accounts import views
from marketplace.accounts.api import views as api_views

app_name = "accounts"
urlpatterns = [
    path("account/tokens", views.list_tokens, name="tokens"),
    path("account/tokens/<int:pk>/revoke", views.revoke_token, name="revoke_token"),
    path("account/data", views.show_data_page, name="data"),
    path("account/data/export", views.export_data, name="export_data"),
    path("account/delete", views.delete_account, name="delete"),
    path("accounts/email/", views.handle_email_page),
    path("invitations/<slug:secret>", views.accept_invitation, name="invitation"),
    path("api/v1/me", api_views.CurrentUserView.as_view(), name="me"),
]
