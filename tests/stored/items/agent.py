import json
import os
import sys
from urllib.request import Request, urlopen

body = {"model": "any", "user": "u", "messages": [{"role": "user", "content": sys.stdin.read()}]}
headers = {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}
url = f"{os.environ['OPENAI_BASE_URL']}/chat/completions"
reply = json.load(urlopen(Request(url, json.dumps(body).encode(), headers)))
print(reply["choices"][0]["message"]["content"])
