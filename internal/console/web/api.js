// The operator API, and the token that opens it.

const stored = 'fuseline-token';

export const token = {
  get: () => sessionStorage.getItem(stored),
  set: (secret) => sessionStorage.setItem(stored, secret),
  forget: () => sessionStorage.removeItem(stored),
};

// session is filled in at sign-in.
export const session = {};

// can says whether the token has a permission: view, audit, cases or operate. One that is not confined also has all-tenants.
export const can = (permission) => (permission === 'all-tenants' ? !session.tenants : session.permissions.includes(permission));

let skew = 0;

// now is the server's time, so that countdowns are right even if the browser's clock is wrong.
export const now = () => Date.now() + skew;

// exactly keeps the digits of an integer that is too large for a number, as an id in a tenant's metadata can be.
const exactly = (_, value, read) => (typeof value === 'number' && Math.abs(value) > Number.MAX_SAFE_INTEGER && read ? JSON.rawJSON(read.source) : value);

async function send(route, timeout, options) {
  let response;
  try {
    response = await fetch(`admin/v1/${route}`, {
      ...options, headers: { Authorization: `Bearer ${token.get()}` }, signal: AbortSignal.timeout(timeout),
    });
  } catch {
    throw new Error('the service does not answer');
  }
  const offset = Date.parse(response.headers.get('Date')) + 500 - Date.now();
  skew = Math.abs(offset) > 3000 ? offset : 0; // the header is only good to a second
  const body = await response.text().then((text) => JSON.parse(text, exactly)).catch(() => null);
  if (response.ok && body) return { body, headers: response.headers };
  if (response.status === 401 && session.operator) dispatchEvent(new Event('refused'));
  throw Object.assign(new Error(body?.detail ?? `the service answered ${response.status}`), { status: response.status });
}

export const read = (route, timeout = 10_000) => send(route, timeout, {});

export const get = async (route) => (await read(route)).body;

export const post = async (route, body) => (await send(route, 90_000, { method: 'POST', body: JSON.stringify(body) })).body;

// poll shows what load gives, again and again, while the tab is in view. A slow
// answer stretches the pause, so that open consoles add little to a busy service.
// It returns a function that loads at once.
export function poll(period, load, show, fail) {
  let timer;
  let latest = 0;
  async function run() {
    clearTimeout(timer);
    const turn = ++latest;
    const began = performance.now();
    if (turn === 1 || !document.hidden) {
      try {
        const loaded = await load();
        if (turn === latest) show(loaded);
      } catch (error) {
        if (turn === latest) fail(error);
      }
    }
    if (turn === latest) timer = setTimeout(run, Math.min(5 * period, Math.max(period, 4 * (performance.now() - began))));
  }
  document.addEventListener('visibilitychange', run);
  run();
  return run;
}
