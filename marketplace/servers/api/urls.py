from django.urls import path

from marketplace.servers.api import views

urlpatterns = [
    path("servers", views.ServerListView.as_view()),
    path("servers/<server:name>", views.ServerDetailView.as_view()),
    path("servers/<server:name>/config", views.ConfigView.as_view()),
    path("servers/<server:name>/differences", views.DifferencesView.as_view(), name="differences"),
    path("servers/<server:name>/exchange", views.ProbeReportView.as_view()),
    path("servers/<server:name>/findings", views.FindingsView.as_view()),
    path("servers/<server:name>/history", views.HistoryView.as_view()),
    path("servers/<server:name>/similar", views.SimilarServersView.as_view()),
    path("tools", views.ToolListView.as_view()),
]
