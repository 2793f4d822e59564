// Preloaded into Node servers that would otherwise listen on every interface.
// `listen` itself turns asynchronous when given a host, which its callers do not expect, so this hooks in below it.
const { Server } = require("node:net");

const bind = Server.prototype._listen2;
Server.prototype._listen2 = function (address, port, family, ...rest) {
  return bind.call(this, address ?? "127.0.0.1", port, address ? family : 4, ...rest);
};
