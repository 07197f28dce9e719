// Reads a JSON list of messages, and prints the trees that Rocket.Chat's own parser makes of them.
const { parse } = require("@rocket.chat/message-parser");

const messages = JSON.parse(require("fs").readFileSync(0, "utf8"));
const katex = { dollarSyntax: false, parenthesisSyntax: true }; // a server's defaults
console.log(JSON.stringify(messages.map((text) => parse(text, { katex }))));
