// The TypeScript reference server, unchanged but for its address: left to itself, it listens on every interface.

import { Server } from "node:http";

const { listen } = Server.prototype;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log(`running on http://127.0.0.1:${this.address().port} `));
};
await import("@modelcontextprotocol/server-everything/dist/transports/streamableHttp.js");
