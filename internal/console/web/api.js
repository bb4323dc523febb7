// The token lives in this tab alone, and never in a link that could be shared.
const tokenKey = "spout-token";

export const setToken = (token) => sessionStorage.setItem(tokenKey, token);
export const hasToken = () => Boolean(sessionStorage.getItem(tokenKey));

// settings are those of the console's process.
export const settings = {};

export function query(params) {
  const text = new URLSearchParams(Object.entries(params).filter(([, value]) => value != null && value !== "")).toString();
  return text && "?" + text;
}

export const get = (path, params = {}, signal) => call(path + query(params), { signal });

export const post = (path, body = {}) =>
  call(path, { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });

async function call(path, options) {
  const token = sessionStorage.getItem(tokenKey);
  const headers = { ...options.headers };
  // A header cannot carry other characters, and no valid token has them.
  if (token) headers.Authorization = "Bearer " + token.replace(/[^!-~]/g, " ");
  let response;
  try {
    response = await fetch("api/v1/" + path, { ...options, headers });
  } catch {
    throw new Error("the console does not answer: is spout console still running?");
  }
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw Object.assign(new Error(body?.error ?? `the console's answer (${response.status}) could not be read`), { status: response.status });
}
