// Serves kinesalite or dynalite, from memory, on a free loopback port, and prints the port.
// A second argument overrides options, as JSON.
const options = {
  kinesalite: { shardLimit: 10000, createStreamMs: 0, deleteStreamMs: 0, updateStreamMs: 50 },
  dynalite: { createTableMs: 200 },
};
const name = process.argv[2];
const server = require(name)({ ...options[name], ...JSON.parse(process.argv[3] ?? "{}") });
// Node would close an idle connection after 5 s, sometimes just as a client reuses it.
server.keepAliveTimeout = 0;
// Both throw when a client hangs up in the middle of a request, as a stopped or killed loader does.
process.on("uncaughtException", (error) => {
  if (error.code !== "ECONNRESET") throw error;
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
// Standard input closes when the tests end, however they end.
process.stdin.on("end", () => process.exit()).resume();
