// Makes a call with a Node SDK for each line of JSON, and prints what its caller saw.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const require = createRequire(`${process.argv[2]}/`);
const { OpenAI } = require("openai");
const { Anthropic } = require("@anthropic-ai/sdk");
const apiKey = "dummy-key";

const routes = {
  async "openai-chat"(url, body, seen) {
    const reply = await new OpenAI({ baseURL: `${url}/v1`, apiKey }).chat.completions.create(body);
    for await (const { choices } of body.stream ? reply : [reply]) {
      for (const { delta, message, finish_reason } of choices) {
        const { content, tool_calls } = delta ?? message;
        seen.text += content ?? "";
        seen.reason = finish_reason ?? seen.reason;
        for (const [at, call] of (tool_calls ?? []).entries()) {
          seen.calls.push([call.index ?? at, call.function.name, call.function.arguments ?? ""]);
        }
      }
    }
  },

  async "openai-responses"(url, body, seen) {
    const { responses } = new OpenAI({ baseURL: `${url}/v1`, apiKey });
    const reply = await (body.stream
      ? responses
          .stream(body)
          .on("response.output_text.delta", ({ delta }) => (seen.text += delta))
          .finalResponse()
      : responses.create(body));
    if (!body.stream) seen.text = reply.output_text;
    seen.reason = reply.status;
    for (const [at, item] of reply.output.entries()) {
      if (item.type === "function_call") seen.calls.push([at, item.name, item.arguments]);
    }
  },

  async anthropic(url, body, seen) {
    const { messages } = new Anthropic({ baseURL: url, apiKey });
    const reply = await (body.stream
      ? messages
          .stream(body)
          .on("text", (text) => (seen.text += text))
          .finalMessage()
      : messages.create(body));
    seen.reason = reply.stop_reason;
    for (const [at, block] of reply.content.entries()) {
      if (block.type === "text" && !body.stream) seen.text += block.text;
      if (block.type === "tool_use") seen.calls.push([at, block.name, block.input]);
    }
  },
};

for await (const line of createInterface({ input: process.stdin })) {
  const { route, url, body } = JSON.parse(line);
  const seen = { text: "", reason: null, calls: [], error: null };
  await routes[route](url, body, seen).catch((error) => (seen.error = error.message));
  console.log(JSON.stringify(seen));
}
