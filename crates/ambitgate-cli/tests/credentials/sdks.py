"""Calls each provider with its official SDK, streamed and not: sdks.py URL (calls | refusals)."""

import sys

import anthropic
import openai
from google import genai

url, mode = sys.argv[1:]
claude = anthropic.Anthropic(base_url=url)
gpt = openai.OpenAI(base_url=f"{url}/v1")
gemini = genai.Client(http_options={"base_url": url, "retry_options": {"attempts": 3}})
asked = {"model": "some-model", "messages": [{"role": "user", "content": "Hi"}]}


def claude_stream():
    with claude.messages.stream(max_tokens=50, **asked) as stream:
        return "|".join(stream.text_stream)


def chat_stream():
    chunks = gpt.chat.completions.create(stream=True, **asked)
    return "|".join(chunk.choices[0].delta.content for chunk in chunks)


def responses_stream():
    events = gpt.responses.create(model="some-model", input="Hi", stream=True)
    return "|".join(event.delta for event in events if event.type.endswith(".delta"))


def gemini_stream():
    chunks = gemini.models.generate_content_stream(model="some-model", contents="Hi")
    return "|".join(chunk.text for chunk in chunks)


if mode == "calls":
    print(claude_stream(), chat_stream(), responses_stream(), gemini_stream(), sep="\n")
    print(claude.messages.create(max_tokens=50, **asked).content[0].text)
    print(gpt.chat.completions.create(**asked).choices[0].message.content)
    print(gpt.responses.create(model="some-model", input="Hi").output_text)
    print(gemini.models.generate_content(model="some-model", contents="Hi").text)
else:
    for call in (claude_stream, chat_stream, gemini_stream):
        try:
            call()
        except anthropic.APIStatusError as error:
            print(error.status_code, error.body["error"]["type"])
        except openai.RateLimitError as error:
            print(error.status_code, error.code)
        except genai.errors.ClientError as error:
            print(error.code, error.status)
