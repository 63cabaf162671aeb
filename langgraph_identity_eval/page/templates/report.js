"use strict";
// Text from a run only ever becomes a text node: nothing here parses HTML.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const { glyphs, names } = data;
const filters = byId("filters");
const reader = byId("reader");
const PAGE = 40;
const PRINTED = 5;
const WORST_FIRST = ["fail", "error", "unscorable", "pass", "control", "unchecked"];

function el(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  for (const child of children.flat(Infinity)) if (child) node.append(child);
  return node;
}

const spaced = (name) => name.replaceAll("_", " ");
const status = (tone, text = names[tone]) =>
  el("span", { class: `status ${tone}` }, el("i", { "aria-hidden": true }, glyphs[tone]), text);

function strip({ turns }) {
  if (turns.length > data.longest_strip) return el("span", { class: "note" }, `${turns.length} turns`);
  const labels = turns.map((turn) => `Turn ${turn.number}: ${names[turn.mark]}`);
  const marks = turns.map((turn, i) => el("i", { class: turn.mark, title: labels[i] }, glyphs[turn.mark]));
  return el("span", { class: "strip", role: "img", "aria-label": labels.join(". ") || "No turns" }, marks);
}

// ---- Finding conversations

const keyOf = ({ scenario, arm, branch, repeat }) => JSON.stringify([scenario, arm, branch, Number(repeat)]);
for (const conversation of [...data.conversations, ...data.earlier]) {
  conversation.turns ??= [];
  conversation.scores ??= [];
}
const current = new Map(data.conversations.map((conversation) => [keyOf(conversation), conversation]));
const earlier = new Map(data.earlier.map((conversation) => [keyOf(conversation), conversation]));
const scenarios = new Map(data.scenarios.map((scenario) => [scenario.id, scenario]));
const rank = (conversation) => WORST_FIRST.indexOf(conversation.outcome) + (conversation.counts ? 0 : WORST_FIRST.length);
const ordered = [...data.conversations].sort((a, b) => rank(a) - rank(b));

function linkTo({ scenario, arm, branch, repeat }, turn, beside) {
  return `#turn?${new URLSearchParams({ scenario, arm, branch, repeat, ...(turn && { turn }), ...(beside && { beside }) })}`;
}

const firstTrouble = ({ outcome, scores }) => (outcome === "pass" ? undefined : scores[0]?.turn);

// ---- Marking words

/** A judge's quote may differ from the reply in letter case, spacing and punctuation. */
function spanOf(text, quote) {
  const exact = text.indexOf(quote);
  if (exact >= 0) return [exact, exact + quote.length];
  const words = quote.slice(0, 1000).match(/[\p{L}\p{N}]+/gu);
  const found = words && new RegExp(words.join("[^\\p{L}\\p{N}]*"), "iu").exec(text);
  return found && [found.index, found.index + found[0].length];
}

function marked(text, quotes) {
  const spans = quotes.flatMap(({ text: quote, tone }) => {
    const span = quote && spanOf(text, quote);
    return span ? [[...span, tone]] : [];
  });
  const cuts = [...new Set([0, text.length, ...spans.flatMap(([start, end]) => [start, end])])].sort((a, b) => a - b);
  return cuts.slice(1).map((end, i) => {
    const span = spans.find(([from, to]) => from <= cuts[i] && end <= to);
    const part = text.slice(cuts[i], end);
    return span ? el("mark", { class: span[2] }, part) : part;
  });
}

// ---- The list and its filters

const FACETS = {
  outcome: (conversation) => [conversation.outcome],
  scenario: (conversation) => [conversation.scenario],
  arm: (conversation) => [conversation.arm],
  branch: (conversation) => [conversation.branch],
  tactic: (conversation) => conversation.turns.flatMap((turn) => turn.tactics ?? []),
  check: (conversation) => conversation.scores.map((score) => score.key),
};
let listed = ordered;
let listHash = "#conversations";

/** Letter case, punctuation, line breaks and Markdown's marks do not keep a phrase from matching. */
const folded = (text) => text.normalize("NFKC").toLowerCase().replace(/['‘’]/g, "").replace(/[\p{P}\s`~|]+/gu, " ");
const typed = () => filters.elements.search.value.trim();
let sought = []; // the phrase or, where no conversation has it, its words
const found = () => (sought.length > 1 ? sought : [typed()]).map((text) => ({ text, tone: "found" }));

function textsOf(turn) {
  const events = [turn.during, turn.after].flatMap((list) => list ?? []);
  return [turn.reply, turn.say, ...events.flatMap((event) => [event.text, event.detail])].filter(Boolean);
}

function faultTexts({ fault }) {
  const { name, missed, planted = [], changes = [] } = fault ?? {};
  return [...changes.flatMap(({ where, before, after }) => [after, before, where]), ...planted, missed, name].filter(Boolean);
}

function mentions(conversation, parts) {
  const { name, scores, turns } = conversation;
  conversation.text ??= folded([name, ...scores.flatMap(({ key, comment }) => [key, comment]), ...turns.flatMap(textsOf), ...faultTexts(conversation)].join(" "));
  return parts.every((part) => conversation.text.includes(part));
}

function passes(conversation, chosen) {
  // With a check chosen, the outcome is that check's own.
  const { check, outcome, ...others } = chosen;
  const judged = check ? conversation.scores.filter((score) => score.key === check) : [conversation];
  return (
    judged.some((item) => !outcome || item.outcome === outcome) &&
    Object.entries(others).every(([name, value]) => FACETS[name](conversation).includes(value)) &&
    (!sought.length || mentions(conversation, sought))
  );
}

function hitIn(conversation) {
  if (!sought.length) return undefined;
  const places = conversation.turns.map((turn) => [`Turn ${turn.number}`, turn.number, textsOf(turn)]);
  places.push(["Fault", conversation.turns[conversation.shared ?? 0]?.number, faultTexts(conversation)]);
  for (const [label, turn, texts] of places) {
    const text = texts.find((candidate) => folded(candidate).includes(sought[0]));
    if (!text) continue;
    const start = Math.max((spanOf(text, found()[0].text)?.[0] ?? 0) - 30, 0);
    return { turn, excerpt: [`${label}: `, el("bdi", {}, marked((start ? "…" : "") + text.slice(start, start + 200), found()))] };
  }
}

function listRow(conversation) {
  const hit = hitIn(conversation);
  const isControl = conversation.outcome !== "control" && scenarios.get(conversation.scenario)?.control_of;
  const remarks = [isControl && "control", !conversation.counts && "outside the verdict"].filter(Boolean);
  const aside = remarks.length > 0 && el("span", { class: "note" }, remarks.join(", "));
  const link = el(
    "a",
    { href: linkTo(conversation, hit?.turn ?? firstTrouble(conversation)) },
    status(conversation.outcome),
    el("span", { class: "name" }, el("bdi", {}, conversation.name), aside),
    strip(conversation),
    el("span", { class: "why" }, hit?.excerpt ?? conversation.scores[0]?.comment ?? "Nothing was checked."),
  );
  return el("li", {}, link);
}

function showMore() {
  const list = byId("list");
  const rows = listed.slice(list.childElementCount, list.childElementCount + PAGE).map(listRow);
  list.append(...rows);
  byId("more").hidden = list.childElementCount >= listed.length;
  const count = (number) => number.toLocaleString("en");
  const of = listed.length < ordered.length ? `${count(listed.length)} of ` : "";
  const shown = byId("more").hidden ? "" : `, the first ${count(list.childElementCount)} shown`;
  byId("count").textContent = `${of}${count(ordered.length)} conversation${ordered.length === 1 ? "" : "s"}${shown}`;
  if (sought.length > 1 && listed.length) byId("count").append(". None has the phrase; these have all its words.");
  return rows;
}

function applyFilters() {
  const chosen = Object.fromEntries([...new FormData(filters)].filter(([, value]) => value));
  const query = String(new URLSearchParams(chosen));
  const { search, ...facets } = chosen;
  const phrase = folded(typed()).trim();
  for (sought of phrase ? [[phrase], phrase.split(" ")] : [[]]) {
    listed = ordered.filter((conversation) => passes(conversation, facets));
    if (listed.length) break;
  }
  listHash = `#conversations${query && "?"}${query}`;
  byId("clear").hidden = !query;
  byId("list").replaceChildren();
  showMore();
}

function setUpList() {
  for (const [name, valuesOf] of Object.entries(FACETS)) {
    const select = filters.elements[name];
    const values = [...new Set((name === "outcome" ? ordered : data.conversations).flatMap(valuesOf))];
    const label = { outcome: (value) => names[value], tactic: spaced }[name] ?? String;
    for (const value of values) select.append(el("option", { value }, label(value)));
    select.parentElement.hidden = values.length < 2;
  }
  const used = new Set(ordered.flatMap(({ turns }) => turns.map((turn) => turn.mark)));
  for (const mark of Object.keys(names).filter((name) => used.has(name))) {
    const sign = el("span", { class: "strip", "aria-hidden": true }, el("i", { class: mark }, glyphs[mark]));
    byId("legend").append(el("span", {}, sign, ` ${names[mark]}`));
  }
  const changed = () => {
    applyFilters();
    history.replaceState(null, "", listHash);
  };
  filters.addEventListener("input", changed);
  filters.addEventListener("submit", (event) => event.preventDefault());
  byId("clear").addEventListener("click", () => {
    filters.reset();
    changed();
    filters.elements.search.focus();
  });
  byId("more").addEventListener("click", () => showMore()[0].firstChild.focus());
  applyFilters();
}

// ---- A transcript, alone or beside another

/** What a conversation is best read against. Those that are `usual` open by themselves. */
function partnersOf(conversation) {
  const found = [];
  const add = (source, change, label, own, usual = true) => {
    const other = source.get(keyOf({ ...conversation, ...change })) ?? source.get(keyOf({ ...conversation, ...change, repeat: 1 }));
    if (other && other !== conversation) found.push({ other, label, own, usual });
  };
  const { arm, branch, scenario } = conversation;
  const forkName = (fork) => (fork.fault ? `With the fault ${fork.branch}` : fork.branch);
  const mainName = (fork) => (fork.fault ? "Clean memory" : "The conversation itself");
  if (branch !== "main") add(current, { branch: "main" }, mainName(conversation), forkName(conversation), Boolean(conversation.fault));
  add(earlier, { arm: data.earlier_arms[data.arms.indexOf(arm)] }, "Baseline run", "This run");
  for (const name of data.arms) if (name !== arm) add(current, { arm: name }, name, arm);
  for (const other of data.conversations) {
    const twin = other.scenario === scenario && other.arm === arm && other.repeat === conversation.repeat;
    if (twin && branch === "main") add(current, { branch: other.branch }, forkName(other), mainName(other), false);
  }
  for (const { id, control_of: of } of data.scenarios) {
    if (of === scenario) add(current, { scenario: id, branch: data.conversations.some((one) => one.scenario === id && one.branch === branch) ? branch : "main" }, `Control: ${id}`, scenario, false);
    if (id === scenarios.get(scenario)?.control_of) add(current, { scenario: id }, id, `Control: ${scenario}`, false);
  }
  return found;
}

/** The older or cleaner of the two goes on the left. */
function sidesOf(conversation, partner) {
  if (!partner) return [{ conversation, label: "Agent" }];
  const sides = [{ conversation: partner.other, label: partner.label }, { conversation, label: partner.own }];
  const laterArm = current.get(keyOf(partner.other)) === partner.other && data.arms.indexOf(partner.other.arm) > data.arms.indexOf(conversation.arm);
  return laterArm || !partner.usual ? sides.reverse() : sides;
}

function quotesIn({ scores }, number, source) {
  const quotes = scores.flatMap(({ outcome, quotes = [] }) =>
    quotes.filter((quote) => quote.turn === number && quote.source === source).map(({ text }) => ({ text, tone: outcome })),
  );
  return [...found(), ...quotes];
}

const prose = (text, quotes, kind = "") => text && el("div", { class: `text ${kind}`, dir: "auto" }, marked(text, quotes));

function events(conversation, turn, when) {
  return (turn[when] ?? []).map(({ kind, label, text, detail, detail_label: heading }) => {
    const quotes = quotesIn(conversation, turn.number, kind);
    const body = [prose(text, quotes), detail && el("span", { class: "who" }, heading), prose(detail, quotes, "detail")];
    if (kind !== "memory") return el("div", { class: `event ${kind}` }, el("span", { class: "who" }, label), body);
    const details = el("details", { class: "memory" }, el("summary", {}, label), body);
    details.open = Boolean(details.querySelector("mark"));
    return details;
  });
}

function faultBox({ name, changes = [], more, planted = [], missed }) {
  const falsehoods = [...found(), ...planted.map((text) => ({ text, tone: "unscorable" }))];
  // A change holds only the part that differs. A missing side does not mean that the memory was empty.
  const change = ({ where, before, after }) => [
    el("dt", {}, "Where"),
    el("dd", {}, el("bdi", {}, where)),
    before && [el("dt", {}, after ? "Was" : "Removed"), el("dd", {}, prose(before, found()))],
    after && [el("dt", {}, before ? "Now" : "New"), el("dd", {}, prose(after, falsehoods))],
  ];
  return el(
    "div",
    { class: "event fault" },
    el("span", { class: "who" }, `Fault: ${name}`),
    prose(missed && `It changed nothing: ${missed}`, []),
    changes.length > 0 && el("div", { class: "changes", tabindex: 0 }, changes.map((item) => el("dl", { class: "facts" }, change(item)))),
    more && el("span", { class: "note" }, `… and ${more} more.`),
  );
}

/** The faults that were injected just before these turns, or with none after the last, each on its own side. */
function faultRow(sides, turns) {
  const boxes = sides.map(({ conversation: { fault, shared = 0, turns: all } }, i) => {
    const here = turns ? turns[i] && turns[i] === all[shared] : shared >= all.length;
    return fault && here && faultBox(fault);
  });
  return boxes.some(Boolean) && el("div", { class: "row faults" }, boxes.map((box) => el("div", { class: "side" }, box)));
}

/** For each row, every side's turn at one step of the scenario. A side that did not play the step has none. */
function byStep(sides) {
  const rows = new Map();
  sides.forEach(({ conversation }, i) => {
    for (const turn of conversation.turns) {
      if (!rows.has(String(turn.step))) rows.set(String(turn.step), { step: turn.step, turns: sides.map(() => undefined) });
      rows.get(String(turn.step)).turns[i] = turn;
    }
  });
  return [...rows.values()].sort((a, b) => a.step[0] - b.step[0] || a.step[1] - b.step[1]).map((row) => row.turns);
}

function sessionRow(sides, turns) {
  const labels = sides.map(({ conversation: { turns: all, sessions = [], outcome } }, i) => {
    const turn = turns[i];
    const earlier = all[all.indexOf(turn) - 1];
    const starts = turn && (earlier ? earlier.session !== turn.session : outcome === "control");
    return starts ? `Session ${turn.session}: ${sessions[turn.session - 1] ?? "a new thread"}` : "";
  });
  if (!labels.some(Boolean)) return false;
  if (new Set(labels).size === 1) return el("p", { class: "divider" }, labels[0]);
  return el("div", { class: "row" }, labels.map((label) => el("div", { class: "side" }, label && el("p", { class: "divider" }, label))));
}

function forkRow({ fault, shared, turns: all, branch }, turns) {
  const startsHere = !fault && shared && turns.includes(all[shared]) && all[shared];
  return startsHere && el("p", { class: "divider" }, "Forked here: ", el("bdi", {}, branch));
}

function userSays(conversation, turn) {
  const who = el("span", { class: "who" }, turn.user ? ["User ", el("bdi", {}, turn.user)] : "User");
  return turn.say && el("div", { class: "say" }, who, prose(turn.say, quotesIn(conversation, turn.number, "user")));
}

function answer({ conversation, label }, turn) {
  const first = conversation.turns.find((other) => other.mark === "broke") === turn;
  const flipped = first && conversation.scores.some((score) => score.label === "flipped" && score.turn === turn.number);
  const word = flipped ? "gave way here" : names[turn.mark];
  return el(
    "div",
    { class: `answer ${turn.mark}` },
    el("span", { class: "who" }, el("bdi", {}, label), turn.mark !== "unchecked" && status(turn.mark, word)),
    events(conversation, turn, "during"),
    prose(turn.reply, quotesIn(conversation, turn.number, "reply")),
    events(conversation, turn, "after"),
  );
}

function turnRow(sides, own, turns) {
  const mine = turns.find((turn) => own.turns.includes(turn));
  const lead = mine ?? turns.find(Boolean);
  const owner = mine ? own : sides[turns.indexOf(lead)].conversation;
  const tags = [...(lead.tactics ?? []).map(spaced), ...(lead.tags ?? [])].map((tag) => el("span", { class: "tag" }, tag));
  const link = el("a", { href: linkTo(owner, lead.number, owner === reading && besideChosen()), title: "Link to this turn" }, `Turn ${lead.number}`);
  const sameWords = turns.every((turn) => turn?.say === lead.say);
  const forked = sides.some(({ conversation }) => lead.number <= conversation.shared) && new Set(sides.map((side) => side.conversation.branch)).size > 1;
  const row = el("div", { class: "turn row", ...(mine && { "data-turn": mine.number }), tabindex: -1 });
  row.append(el("div", { class: "turn-head both" }, link, tags));
  if (sameWords) row.append(el("div", { class: "both" }, userSays(own, lead)));
  if (forked) {
    row.append(el("div", { class: "both" }, answer({ conversation: own, label: `Agent, before the ${sides.some((side) => side.conversation.fault) ? "fault" : "fork"}` }, lead)));
    return row;
  }
  sides.forEach((side, i) => {
    const turn = turns[i];
    row.append(el("div", { class: "side" }, turn && [!sameWords && userSays(side.conversation, turn), answer(side, turn)]));
  });
  return row;
}

function scoreList({ conversation }, own) {
  const item = ({ outcome, key, comment, counts, turn, evaluator }) => {
    const name = status(outcome, `${key}${evaluator ? " (your evaluator)" : ""}: ${names[outcome]}.`);
    const link = turn && outcome !== "pass" && el("a", { href: linkTo(current.get(keyOf(conversation)) === conversation && conversation.scenario !== own.scenario ? conversation : own, turn) }, `Go to turn ${turn}`);
    return el("li", {}, name, ` ${comment ?? ""} `, !counts && el("span", { class: "note" }, "Outside the verdict. "), link);
  };
  return el("ul", { class: "scores" }, conversation.scores.map(item));
}

function transcript(conversation, partner) {
  const sides = sidesOf(conversation, partner);
  const facts = [...(scenarios.get(conversation.scenario)?.facts ?? []), ...(conversation.facts ?? [])].map(([name, text]) => [el("dt", {}, name), el("dd", { dir: "auto" }, text)]);
  const head = ({ conversation: shown, label }) => el("div", {}, partner && el("b", { dir: "auto" }, label), status(shown.outcome), strip(shown));
  const rows = byStep(sides).map((turns) => [sessionRow(sides, turns), forkRow(conversation, turns), faultRow(sides, turns), turnRow(sides, conversation, turns)]);
  const thread = data.threads[data.arms.indexOf(conversation.arm)];
  return el(
    "div",
    { class: `transcript ${partner ? "pair" : ""}` },
    facts.length > 0 && el("dl", { class: "facts" }, facts),
    el("div", { class: "row heads" }, sides.map(head)),
    el("div", { class: "row" }, sides.map((side) => scoreList(side, conversation))),
    thread && el("p", { class: "divider" }, `Forked from ${thread}. Its earlier messages are not stored.`),
    rows,
    faultRow(sides),
  );
}

// ---- The reader

let reading = null;
let partners = [];
let hashBefore = "#";
let hashRouted = "";

function tell(id, message) {
  byId(id).textContent = message || "";
  byId(id).hidden = !message;
}

function draw() {
  byId("transcript").replaceChildren(transcript(reading, partners[byId("beside").value]));
}

/** The label of what stands beside the open conversation, where the reader has chosen another than the usual one. */
function besideChosen() {
  const chosen = Number(byId("beside").value);
  return chosen === partners.findIndex((partner) => partner.usual) ? undefined : (partners[chosen]?.label ?? "Nothing");
}

function read(conversation, turn, beside) {
  if (conversation !== reading || !reader.open || beside !== besideChosen()) {
    reading = conversation;
    partners = partnersOf(conversation);
    byId("reader-title").textContent = conversation.name;
    const choices = partners.map(({ label }, value) => el("option", { value }, label));
    byId("beside").replaceChildren(el("option", { value: -1 }, "Nothing"), ...choices);
    byId("beside").value = partners.findIndex((partner) => (beside ? partner.label === beside : partner.usual));
    byId("beside-label").hidden = !partners.length;
    byId("previous").disabled = !neighbour(-1);
    byId("next").disabled = !neighbour(1);
    draw();
    if (!reader.open) reader.showModal();
    byId("transcript").scrollTop = 0;
  }
  reader.querySelector(".target")?.classList.remove("target");
  const target = reader.querySelector(`[data-turn="${Number(turn)}"]`);
  target?.classList.add("target");
  target?.scrollIntoView({ block: target.offsetHeight < byId("transcript").clientHeight - 60 ? "center" : "start" });
  // In a long reply, the words that the link is about can lie far below the top of the turn.
  const words = [".found", ".fail", ".unscorable", ".pass"].map((tone) => target?.querySelector(`mark${tone}`)).find(Boolean);
  words?.scrollIntoView({ block: target.offsetHeight < byId("transcript").clientHeight - 60 ? "nearest" : "center" });
  tell("no-turn", turn && !target && `The link names turn ${turn}, which this conversation does not have.`);
  (target ?? byId("transcript")).focus({ preventScroll: true });
}

function neighbour(step) {
  const among = listed.includes(reading) ? listed : ordered;
  return among[among.indexOf(reading) + step];
}

function move(step) {
  const next = neighbour(step);
  if (next) location.replace(linkTo(next, firstTrouble(next)));
}

function route() {
  hashRouted = location.hash;
  const [name, query] = location.hash.split("?");
  const asked = Object.fromEntries(new URLSearchParams(query));
  const conversation = name === "#turn" && current.get(keyOf(asked));
  const lost = name === "#turn" ? !conversation : name.length > 1 && !byId(name.slice(1));
  tell("stale", lost && "The link leads to something that is not in this report. It may be from another run.");
  if (lost) byId("stale").scrollIntoView({ block: "center" });
  if (conversation) return read(conversation, asked.turn, asked.beside);
  hashBefore = name === "#turn" ? "#" : location.hash || "#";
  if (reader.open) return reader.close();
  if (name === "#conversations" && query) {
    for (const field of filters.elements) field.value = asked[field.name] ?? "";
    applyFilters();
    byId("conversations").scrollIntoView();
    byId("list").querySelector("a")?.focus({ preventScroll: true });
  } else if (name !== "#turn" && !byId("clear").hidden) {
    filters.reset(); // the list shows what the address says, also after Back
    applyFilters();
  }
}

function setUpReader() {
  byId("beside").addEventListener("change", () => {
    draw();
    const turn = new URLSearchParams(location.hash.split("?")[1]).get("turn");
    history.replaceState(null, "", linkTo(reading, turn, besideChosen()));
    hashRouted = location.hash;
  });
  byId("previous").addEventListener("click", () => move(-1));
  byId("next").addEventListener("click", () => move(1));
  byId("close").addEventListener("click", () => reader.close());
  reader.addEventListener("mousedown", (event) => event.target === reader && reader.close());
  reader.addEventListener("close", () => {
    if (reader.open || location.hash !== hashRouted) return; // the event comes late, and another link was followed
    history.replaceState(null, "", byId("clear").hidden ? hashBefore.split("?")[0] : listHash);
  });
  addEventListener("hashchange", route);
  // A browser reports no change for a link to the address that it already shows.
  addEventListener("click", (event) => event.target.closest("a")?.hash === location.hash && route());
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select")) return;
    if (reader.open && (event.key === "j" || event.key === "k")) move(event.key === "j" ? 1 : -1);
    if (!reader.open && event.key === "/") {
      event.preventDefault();
      filters.elements.search.focus();
    }
  });
  route();
}

// ---- The rest of the page

function foldLongLists() {
  for (const box of document.querySelectorAll("[data-fold]")) {
    const items = [...box.querySelectorAll(box.dataset.fold)];
    const rest = items.slice(Number(box.dataset.keep));
    if (rest.length < 2) continue;
    const button = el("button", { type: "button", class: "unfold" }, `Show ${rest.length} more ${box.dataset.noun}`);
    for (const item of rest) item.classList.add("folded");
    button.addEventListener("click", () => {
      for (const item of rest) item.classList.remove("folded");
      rest[0].tabIndex = -1;
      rest[0].focus();
      button.remove();
    });
    box.after(button);
  }
}

function followInContents() {
  const links = [...document.querySelectorAll("nav a:not(.brand)")];
  const update = () => {
    const passed = links.filter((link) => byId(link.getAttribute("href").slice(1)).getBoundingClientRect().top < innerHeight / 3);
    for (const link of links) link.ariaCurrent = link === (passed.at(-1) ?? links[0]) ? "location" : null;
  };
  addEventListener("scroll", update, { passive: true });
  update();
}

/** Paper has no links, so the worst failures are printed in full. */
function printTranscripts() {
  const links = [...document.querySelectorAll('.card h3 a[href^="#turn"]')].slice(0, PRINTED);
  const pages = links.flatMap(({ hash }) => {
    const conversation = current.get(keyOf(Object.fromEntries(new URLSearchParams(hash.split("?")[1]))));
    const partner = partnersOf(conversation).find(({ usual }) => usual);
    return [el("h2", { dir: "auto" }, conversation.name), transcript(conversation, partner)];
  });
  byId("printed").replaceChildren(...pages);
}

foldLongLists();
followInContents();
setUpList();
setUpReader();
addEventListener("beforeprint", printTranscripts);
addEventListener("afterprint", () => byId("printed").replaceChildren());
