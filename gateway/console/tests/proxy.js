// A reverse proxy and load balancer that serves its gateways under a path, and can hold their answers back.

import { once } from "node:events";
import http from "node:http";

const PREFIX = "/sensors";

/** It takes `gateways` in turn, passes over those that are down, and ends with the test `t`. */
export async function startProxy(t, gateways) {
  const answers = new Set();
  let [stalled, turn] = [null, 0];

  function forward(request, body, response, left) {
    if (!left.length) return response.writeHead(502).end("Bad Gateway");
    const headers = { ...request.headers, "x-forwarded-for": "127.0.0.1" };
    const upstream = http.request(left[0] + request.url.slice(PREFIX.length), {
      method: request.method,
      headers,
      agent: false,
    });
    upstream.on("error", () => upstream.res || response.destroyed || forward(request, body, response, left.slice(1)));
    upstream.on("response", (source) => {
      const answer = { request, source, response, gateway: left[0], isFlowing: false };
      answers.add(answer);
      source.on("error", () => response.destroy());
      response.on("close", () => answers.delete(answer));
      steer(answer);
    });
    response.on("close", () => upstream.destroy());
    upstream.end(body);
  }

  function steer(answer) {
    const { request, source, response } = answer;
    const isFlowing = !stalled?.test(request.url);
    if (isFlowing && !response.headersSent) response.writeHead(source.statusCode, source.headers);
    if (isFlowing && !answer.isFlowing) source.pipe(response);
    if (!isFlowing) source.unpipe(response);
    answer.isFlowing = isFlowing;
  }

  const server = http.createServer(async (request, response) => {
    if (!request.url.startsWith(`${PREFIX}/`)) return response.writeHead(404).end();
    const first = turn++ % gateways.length;
    const body = Buffer.concat(await request.toArray().catch(() => []));
    forward(request, body, response, [...gateways.slice(first), ...gateways.slice(0, first)]);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  t.after(() => server.close().closeAllConnections());

  function stall(pattern) {
    stalled = pattern;
    answers.forEach(steer);
  }
  return {
    url: `http://127.0.0.1:${server.address().port}${PREFIX}`,
    /** Holds back the answers, open and new, whose address matches. */
    stall,
    release: () => stall(null),
    isHolding: () => [...answers].some(({ isFlowing }) => !isFlowing),
    /** The gateway that is answering such an address. */
    serving: (pattern) => [...answers].find(({ request }) => pattern.test(request.url))?.gateway,
  };
}
