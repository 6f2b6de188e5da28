"""Grafana, and Slack, which keeps the last message in the file `slack`."""

import urllib.parse


def grafana(http):
    if http.has_key("Authorization", "Bearer {}", "grafana"):
        http.reply(200, {"errors": "12%"} if http.route == "/api/ds/query" else [{"alertname": "HighErrorRate"}])


def slack(http):
    if http.has_key("Authorization", "Bearer {}", "slack"):
        with open("slack", "w") as file:
            file.write(urllib.parse.parse_qs(http.body.decode())["text"][0])
        http.reply(200, {"ok": True})


HOSTS = {"grafana.example.com": grafana, "slack.com": slack}
