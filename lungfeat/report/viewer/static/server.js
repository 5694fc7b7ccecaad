// Requests to the server. Addresses are relative, so each carries the token of the page's own.

export function address(name, query = {}) {
  return `api/${name}?${new URLSearchParams(query)}`;
}

export async function request(name, query, options) {
  const response = await fetch(address(name, query), options).catch(error => {
    if (error.name === "AbortError") throw error;
    throw new Error("lungfeat review has stopped. Start it again, and open the address that it prints.");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

export async function get(name, query, signal) {
  return (await request(name, query, { signal })).json();
}

// With keepalive, the request outlives a tab that is being closed.
export async function post(name, query, body) {
  const headers = { "Content-Type": "application/json" };
  return (await request(name, query, { method: "POST", headers, body: JSON.stringify(body), keepalive: true })).json();
}
