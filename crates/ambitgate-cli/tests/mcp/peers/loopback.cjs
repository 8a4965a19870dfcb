// Loaded before a Node.js server: it listens on a free loopback port, and prints its URL.

const { Server } = require("node:net");

const listen = Server.prototype.listen;
Server.prototype.listen = function () {
  const announce = () => process.stdout.write(`http://127.0.0.1:${this.address().port}/mcp\n`);
  return listen.call(this, 0, "127.0.0.1", announce);
};
console.log = () => {};
