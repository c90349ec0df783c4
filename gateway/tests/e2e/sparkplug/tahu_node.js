// The edge node plant/tahu. It answers rebirth requests, and sends a reading for each line of its input.

const readline = require("node:readline");
const sparkplug = require("sparkplug-client");

const [port, password] = process.argv.slice(2);
const client = sparkplug.newClient({
  serverUrl: `mqtt://127.0.0.1:${port}`,
  username: "node",
  password,
  groupId: "plant",
  edgeNode: "tahu",
  clientId: "tahu",
  keepalive: 120,
});
const payload = (...metrics) => ({ timestamp: Date.now(), metrics });
const motor = (isDefinition, ...metrics) => ({ isDefinition, metrics });
const rpm = (value) => ({ name: "rpm", type: "Int16", value });
let temp = 21.7;

function births() {
  client.publishNodeBirth(
    payload(
      { name: "Node Control/Rebirth", type: "Boolean", value: false },
      { name: "Motor", type: "Template", value: motor(true, rpm(0)) },
      { name: "i8", alias: 1, type: "Int8", value: -23 },
      { name: "i16", alias: 2, type: "Int16", value: -2 },
      { name: "u32", alias: 3, type: "UInt32", value: 4000000000 },
      { name: "m1", type: "Template", value: { ...motor(false, rpm(-900)), templateRef: "Motor" } },
      { name: "log", type: "DataSet", value: { numOfColumns: 1, columns: ["n"], types: ["Int8"], rows: [[-1]] } },
    ),
  );
  const birth = payload({ name: "temp", alias: 0, type: "Float", value: temp });
  client.publishDeviceBirth("pump", birth, { compress: true, algorithm: "GZIP" });
}

client.on("birth", births);
client.on("ncmd", ({ metrics: [{ name, value }] }) => name === "Node Control/Rebirth" && value === true && births());
readline.createInterface({ input: process.stdin }).on("line", (line) => {
  temp = Number(line);
  client.publishDeviceData("pump", payload({ alias: 0, type: "Float", value: temp }), { compress: true });
});
