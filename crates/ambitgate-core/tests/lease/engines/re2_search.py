"""Reads {"patterns", "texts"}, and prints for each pattern which texts RE2 finds it in."""

import json
import sys

import re2

job = json.load(sys.stdin.buffer)
compiled = [re2.compile(pattern) for pattern in job["patterns"]]
print(json.dumps([[bool(one.search(text)) for text in job["texts"]] for one in compiled]))
