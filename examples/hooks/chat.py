#!/usr/bin/env python3
"""A notifyCommand that posts to the incoming webhook of Slack or Mattermost. Its one argument is the webhook's address."""
import html
import json
import sys
import urllib.request

notice = json.load(sys.stdin)
text = f"{notice['job']['user']}: {notice['message']}"
# A job's name is its owner's own text. As escaped code, it can neither call on a channel nor become a link.
body = {"text": "`" + html.escape(text.replace("`", "'"), quote=False) + "`"}
request = urllib.request.Request(sys.argv[1], json.dumps(body).encode(), {"Content-Type": "application/json"})
urllib.request.urlopen(request, timeout=20).close()
