// The SDKs take their base URLs from the environment.
const OpenAI = require("openai");
const Anthropic = require("@anthropic-ai/sdk");

const openai = new OpenAI();
const anthropic = new Anthropic();
const ask = (question) => ({ model: "m", max_tokens: 999, messages: [{ role: "user", content: question }] });

const cases = {
  openai: async (q) => (await openai.chat.completions.create(ask(q))).choices[0].message.content,
  openai_stream: (q) => openai.chat.completions.stream(ask(q)).finalContent(),
  anthropic: async (q) => (await anthropic.messages.create(ask(q))).content[0].text,
  anthropic_stream: (q) => anthropic.messages.stream(ask(q)).finalText(),
};

(async () => {
  for (const [name, answer] of Object.entries(cases)) {
    for (const number of [1, 2]) {
      console.log(JSON.stringify([name, await answer(`Question ${number} for ${name}.`)]));
    }
  }
})();
