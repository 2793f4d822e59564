<?xml version="1.0" encoding="UTF-8"?>{% load i18n static ui %}
<OpenSearchDescription xmlns="http://a9.com/-/spec/opensearch/1.1/">
  <ShortName>Plaza</ShortName>
  <Description>{% translate "Search servers" %}</Description>
  <InputEncoding>UTF-8</InputEncoding>
  <Image type="image/svg+xml">{% site_url %}{% static "site/logo.svg" %}</Image>
  <Url type="text/html" method="get" template="{% site_url %}/?q={searchTerms}"/>
</OpenSearchDescription>
