// A server on loopback, with TLS and HTTP/2, that accepts one key. It is three model providers,
// a git host and an echo. It prints its port, and then a line of JSON for each request.
//
//     node server.mjs FOLDER KEY

import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { createSecureServer } from "node:http2";
import { buffer } from "node:stream/consumers";

const [folder, key] = process.argv.slice(2);
const [INPUT, OUTPUT] = [100, 20];
const WORDS = ["Hello", " there"];

function hasKey({ headers, url }) {
  const [scheme, value] = (headers.authorization ?? "").split(" ");
  const token = scheme === "Basic" ? atob(value).split(":")[1] : value;
  const query = new URL(url, "https://x").searchParams.get("key");
  return [token, query, headers["x-api-key"], headers["x-goog-api-key"]].includes(key);
}

function anthropic({ model }) {
  const usage = { input_tokens: INPUT - 60, cache_read_input_tokens: 60, output_tokens: 1 };
  const message = { id: "m", type: "message", role: "assistant", model, content: [], usage };
  const delta = (text) => ({ type: "content_block_delta", index: 0, delta: { type: "text_delta", text } });
  const content = [{ type: "text", text: WORDS.join("") }];
  return {
    whole: { ...message, content, usage: { ...usage, output_tokens: OUTPUT } },
    events: [
      { type: "message_start", message },
      { type: "content_block_start", index: 0, content_block: { type: "text", text: "" } },
      ...WORDS.map(delta),
      { type: "content_block_stop", index: 0 },
      { type: "message_delta", delta: { stop_reason: "end_turn" }, usage: { output_tokens: OUTPUT } },
      { type: "message_stop" },
    ],
  };
}

function chat({ stream_options }) {
  const usage = { prompt_tokens: INPUT, completion_tokens: OUTPUT };
  const events = WORDS.map((content) => ({ choices: [{ index: 0, delta: { content } }] }));
  return {
    whole: { choices: [{ index: 0, message: { content: WORDS.join("") } }], usage },
    events: [...events, ...(stream_options?.include_usage ? [{ choices: [], usage }] : []), "[DONE]"],
  };
}

function responses() {
  const output = [{ type: "message", content: [{ type: "output_text", text: WORDS.join("") }] }];
  const whole = { id: "r", output, usage: { input_tokens: INPUT, output_tokens: OUTPUT } };
  const events = WORDS.map((delta) => ({ type: "response.output_text.delta", delta }));
  return { whole, events: [...events, { type: "response.completed", response: whole }] };
}

function gemini() {
  const part = (text, candidatesTokenCount) => ({
    candidates: [{ content: { role: "model", parts: [{ text }] } }],
    usageMetadata: { promptTokenCount: INPUT, candidatesTokenCount },
  });
  return { whole: part(WORDS.join(""), OUTPUT), events: [part(WORDS[0], 1), part(WORDS[1], OUTPUT)] };
}

const MODELS = Object.entries({ "/messages": anthropic, "/completions": chat, "/responses": responses, Content: gemini });

async function git(request, response, path, query) {
  const env = {
    PATH: process.env.PATH,
    GIT_PROJECT_ROOT: folder,
    GIT_HTTP_EXPORT_ALL: "1",
    REMOTE_USER: "agent",
    REQUEST_METHOD: request.method,
    CONTENT_TYPE: request.headers["content-type"] ?? "",
    HTTP_CONTENT_ENCODING: request.headers["content-encoding"] ?? "",
    PATH_INFO: path,
    QUERY_STRING: query,
  };
  const backend = spawn("git", ["http-backend"], { env });
  request.pipe(backend.stdin);
  const output = await buffer(backend.stdout);
  const end = output.indexOf("\r\n\r\n");
  const fields = output.subarray(0, end).toString().split("\r\n").map((line) => line.split(": "));
  response.writeHead(200, Object.fromEntries(fields)).end(output.subarray(end + 4));
}

async function answer(request, response) {
  const [path, query = ""] = request.url.split("?");
  const model = MODELS.find(([end]) => path.endsWith(end))?.[1];
  const accepted = hasKey(request);
  const tokens = accepted && model ? INPUT + OUTPUT : 0;
  console.log(JSON.stringify({ path, accepted, tokens, version: request.httpVersion }));
  if (!accepted) return response.writeHead(401, { "www-authenticate": "Basic" }).end("wrong key\n");
  if (path.includes(".git/")) return git(request, response, path, query);
  if (!model) return response.end(`accepted ${key}\n`);
  const body = JSON.parse(await buffer(request));
  const { whole, events } = model(body);
  if (!body.stream && !path.includes(":stream")) {
    return response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify(whole));
  }
  response.writeHead(200, { "content-type": "text/event-stream" });
  for (const event of events) {
    const data = typeof event === "string" ? event : JSON.stringify(event);
    response.write(`${event.type ? `event: ${event.type}\n` : ""}data: ${data}\n\n`);
    await new Promise((resume) => setTimeout(resume, 2));
  }
  response.end();
}

function websocket(request, socket) {
  if (!hasKey(request)) return socket.end("HTTP/1.1 401 No\r\n\r\n");
  const nonce = `${request.headers["sec-websocket-key"]}258EAFA5-E914-47DA-95CA-C5AB0DC85B11`;
  const accept = createHash("sha1").update(nonce).digest("base64");
  socket.write(`HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  const text = Buffer.from(`accepted ${key}`);
  const frames = Buffer.concat([Buffer.from([0x81, text.length]), text, Buffer.from([0x88, 0])]);
  socket.on("error", () => {}).once("data", () => socket.end(frames));
}

const [cert, privateKey] = ["server.pem", "server.key"].map((name) => readFileSync(`${folder}/${name}`));
const server = createSecureServer({ cert, key: privateKey, allowHTTP1: true }, answer).on("upgrade", websocket);
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
