export const count = (n) => n.toLocaleString('en');

export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;

export const ms = (value) => `${count(Math.round(value))} ms`;

// amount only shows money. The service does every sum.
export const amount = (value, currency = '') => `${value.toLocaleString('en', { minimumFractionDigits: 2, maximumFractionDigits: 6 })} ${currency}`.trim();

// percent never rounds a share to all or to nothing.
export function percent(share) {
  const rounded = Math.round(share * 1000) / 10;
  return `${share > 0 && share < 1 ? Math.min(99.9, Math.max(0.1, rounded)) : rounded}%`;
}

export function span(milliseconds) {
  const s = Math.max(0, Math.ceil(milliseconds / 1000));
  if (s < 120) return `${s} s`;
  if (s < 7200) return `${Math.round(s / 60)} min`;
  return s < 172800 ? `${Math.round(s / 3600)} h` : `${Math.round(s / 86400)} days`;
}

// clock is in UTC, as the logs and the audit records are. Today's date is left out.
export function clock(time) {
  const [day, rest] = new Date(time).toISOString().split('T');
  return `${new Date().toISOString().startsWith(day) ? '' : `${day} `}${rest.slice(0, 8)} UTC`;
}

// jsonText shows a value of a tenant's metadata: a string as it is, and anything else as JSON.
export const jsonText = (value) => (typeof value === 'string' ? value : JSON.stringify(value));

export const words = (name) => name.replaceAll('_', ' ');

const regions = new Intl.DisplayNames('en', { type: 'region' });

export function country(code) {
  if (code === '*') return 'all countries';
  return /^[A-Z]{2}$/.test(code) ? regions.of(code) : code;
}
