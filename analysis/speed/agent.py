"""An agent that makes the same kind of call many times, and prints the median in milliseconds.

Usage: agent.py API [stream]
"""

import json
import os
import sys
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
api, streams = sys.argv[1], "stream" in sys.argv
times = []
for number in range(500):
    rules, question = "Follow the rules. " * 150, f"Question {number}. " * 20
    turns = [{"role": "user", "content": question}]
    body = {
        "chat/completions": {"messages": [{"role": "system", "content": rules}, *turns]},
        "responses": {"instructions": rules, "input": turns},
        "messages": {"system": rules, "messages": turns, "max_tokens": 1000},
        "embeddings": {"input": question, "encoding_format": "base64"},
    }[api]
    body |= {"model": "embedder" if api == "embeddings" else "any", "stream": streams}
    started = time.perf_counter()
    connection.request("POST", f"{url.path}/{api}", json.dumps(body).encode(), headers)
    response = connection.getresponse()
    assert response.read() and response.status == 200
    times.append(time.perf_counter() - started)
print(f"{1000 * median(times):.2f}")
