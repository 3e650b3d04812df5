// Everything that callers and targets sent goes into the page as text nodes.
const byId = (id) => document.getElementById(id);
const pollMilliseconds = 700;
const hexBytes = 4096;

let exchanges = [];
let chosen = 0; // an exchange's id; with 0 the page follows the newest
let shown = ''; // the summary of what the detail shows
const rows = new Map(); // by id, so that the focus survives a poll

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

async function ask(method, path = '') {
  const headers = { Authorization: `Bearer ${location.hash.slice(1)}` };
  const response = await fetch(`api/exchanges${path}`, { method, headers }).catch(() => {
    throw new Error('the listener has stopped');
  });
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.message);
  return answer;
}

async function reporting(work) {
  let message = '';
  await work().catch((error) => { message = error.message[0].toUpperCase() + error.message.slice(1); });
  Object.assign(byId('trouble'), { textContent: message, hidden: !message });
}

function size(bytes) {
  if (bytes < 1024) return `${bytes} B`;
  const power = Math.min(Math.floor(Math.log2(bytes) / 10), 3);
  return `${Number((bytes / 1024 ** power).toFixed(1))} ${['KiB', 'MiB', 'GiB'][power - 1]}`;
}

function took({ done, durationNanos = 0 }) {
  const ms = durationNanos / 1e6;
  if (!done) return '…';
  return ms < 1000 ? `${ms.toFixed(ms < 10 ? 1 : 0)} ms` : `${(ms / 1000).toFixed(1)} s`;
}

function outcome({ status, error }) {
  const className = error || status >= 500 ? 'bad' : status >= 400 ? 'warn' : status ? 'good' : 'quiet';
  return element('span', { className }, error ? 'failed' : String(status ?? 'waiting'));
}

function hex(base64) {
  const bytes = [...atob(base64).slice(0, hexBytes)].map((c) => c.charCodeAt(0).toString(16).padStart(2, '0'));
  return bytes.map((byte, i) => byte + (i % 16 === 15 ? '\n' : ' ')).join('');
}

function fields(header = {}) {
  return element('dl', {}, ...Object.entries(header).flatMap(([name, values]) =>
    values.flatMap((value) => [element('dt', {}, name), element('dd', {}, value)])));
}

function message(title, { header, trailer, size: bytes, cut, body = '', text }, extra = {}) {
  const kept = atob(body).length;
  const notes = [size(bytes), !text && `not text, shown in hexadecimal${kept > hexBytes ? ` up to ${size(hexBytes)}` : ''}`, cut && `cut: ${size(kept)} kept`];
  return element('section', {},
    element('h3', {}, ...title),
    fields({ ...extra, ...header }),
    bytes > 0 && element('pre', { tabIndex: 0 }, text || hex(body)),
    bytes > 0 && element('p', { className: cut ? 'warn' : 'quiet' }, notes.filter(Boolean).join(' · ')),
    fields(trailer));
}

function showDetail(e) {
  const replay = element('button', { id: 'replay', type: 'button', disabled: Boolean(e.unrepeatable) }, 'Replay');
  replay.onclick = () => reporting(async () => {
    replay.disabled = true;
    chosen = (await ask('POST', `/${e.id}/replay`).finally(() => { replay.disabled = false; })).id;
    await refresh();
    byId('replay')?.focus();
  });
  const facts = [`#${e.id}`, new Date(e.started).toLocaleString(), e.done && took(e), e.caller && `from ${e.caller}`, e.replayOf && `replay of #${e.replayOf}`];
  byId('detail').replaceChildren(element('div', {},
    element('div', { className: 'title' }, element('h2', {}, `${e.method} ${e.uri}`), replay),
    element('p', { className: 'quiet' }, facts.filter(Boolean).join(' · ')),
    e.error && element('p', { className: 'bad' }, `Failed: ${e.error}.`),
    e.unrepeatable && element('p', { className: 'quiet' }, `It cannot be replayed: ${e.unrepeatable}.`),
    message(['Request'], e.request, { Host: [e.host] }),
    e.status && message(['Response ', outcome({ status: e.status })], e.response)));
}

function updateRow(e) {
  if (!rows.has(e.id)) {
    const button = element('button', { type: 'button' });
    button.onclick = () => {
      chosen = e.id;
      reporting(render);
    };
    rows.set(e.id, { item: element('li', {}, button), button });
    byId('list').prepend(rows.get(e.id).item);
  }
  const row = rows.get(e.id);
  const state = JSON.stringify(e);
  if (row.state !== state) {
    row.state = state;
    row.button.replaceChildren(element('b', {}, e.method), element('span', {}, e.uri), outcome(e), element('span', { className: 'quiet' }, took(e)));
  }
  return row;
}

async function render() {
  const words = byId('filter').value.toLowerCase().split(/\s+/);
  const matches = (e) => words.every((word) => `${e.method} ${e.uri} ${outcome(e).textContent}`.toLowerCase().includes(word));
  const visible = new Set(exchanges.filter(matches));
  const current = chosen ? exchanges.find((e) => e.id === chosen) : [...visible][0];
  for (const e of exchanges.toReversed()) {
    const row = updateRow(e);
    row.item.hidden = !visible.has(e);
    row.button.ariaCurrent = String(e === current);
  }
  const kept = new Set(exchanges.map((e) => e.id));
  for (const [id, { item }] of rows) {
    if (!kept.has(id) && rows.delete(id)) item.remove();
  }
  Object.assign(byId('empty'), { hidden: visible.size > 0, textContent: exchanges.length ? 'Nothing matches.' : 'No requests yet.' });
  // An exchange that was chosen stays on show after it has made room for others.
  if (!current && !chosen) {
    shown = '';
    byId('detail').replaceChildren();
  } else if (current && shown !== JSON.stringify(current)) {
    const wanted = shown = JSON.stringify(current);
    const exchange = await ask('GET', `/${current.id}`);
    if (shown === wanted) showDetail(exchange);
  }
}

async function refresh(method = 'GET') {
  const listing = await ask(method);
  exchanges = listing.exchanges;
  document.title = `/${listing.path} · Halfway inspector`;
  byId('path').textContent = `/${listing.path}`;
  byId('memory').textContent = `${size(listing.usedBytes)} of ${size(listing.limitBytes)}`;
  await render();
}

byId('filter').oninput = () => reporting(render);
byId('clear').onclick = () => {
  chosen = 0;
  reporting(() => refresh('DELETE'));
};
byId('list').onkeydown = (event) => {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const buttons = [...byId('list').querySelectorAll('li:not([hidden]) button')];
  const next = step && buttons[buttons.indexOf(event.target) + step];
  if (next) {
    event.preventDefault();
    next.focus();
    next.click();
  }
};

for (;;) {
  await reporting(refresh);
  await new Promise((resolve) => { setTimeout(resolve, pollMilliseconds); });
}
