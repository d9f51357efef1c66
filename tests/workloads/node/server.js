// Answers on the port that it is given, for as many seconds as it is given.
const { createServer } = require("node:http");

function order(id) {
  return { id, customer: Math.random().toString(16).replace(/[a-c]+/g, "-"), total: Math.random().toFixed(2) };
}

async function listOrders(request, response) {
  const { searchParams } = new URL(request.url, "http://shop");
  const orders = await Promise.all(Array.from({ length: searchParams.get("count") ?? 50 }, async (_, id) => order(id)));
  orders.sort((a, b) => (a.customer < b.customer ? -1 : 1));
  response.setHeader("content-type", "application/json").end(JSON.stringify(orders));
}

createServer(listOrders).listen(Number(process.argv[2]), "127.0.0.1");
setTimeout(process.exit, 1000 * process.argv[3]);
