"""An agent that makes the same kind of call many times, and prints the median in milliseconds."""

import json
import os
import time
from http.client import HTTPConnection
from statistics import median
from urllib.parse import urlsplit

url = urlsplit(os.environ["OPENAI_BASE_URL"])
connection = HTTPConnection(url.netloc)
headers = {
    "Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}",
    "Content-Type": "application/json",
}
times = []
for number in range(500):
    turns = [("system", "Follow the rules. " * 150), ("user", f"Question {number}. " * 20)]
    body = {"model": "any", "messages": [{"role": role, "content": text} for role, text in turns]}
    started = time.perf_counter()
    connection.request("POST", f"{url.path}/chat/completions", json.dumps(body).encode(), headers)
    assert json.load(connection.getresponse())["choices"]
    times.append(time.perf_counter() - started)
print(f"{1000 * median(times):.2f}")
