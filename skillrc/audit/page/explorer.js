"use strict";
// Text from tasks and models is only ever set as text, never parsed as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const MOST_ROWS = 500;
const hasLoads = data.series.some((series) => series.loads.some(Boolean));

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function link(text, onClick) {
  const button = element("button", "link", text);
  button.addEventListener("click", onClick);
  return button;
}

function change(series, task) {
  const scores = ["none", "true"].map((arm) => series.scores[task][series.arms.indexOf(arm)]);
  const [none, skill] = series.preferences ? [0, series.preferences.gain?.[task]] : scores;
  if (none === undefined || skill === undefined) return "";
  return skill > none ? "repaired" : skill < none ? "broken" : "tied";
}

// In how many of the true arm's episodes the skill was loaded, of those that say.
function loadsOf(series, task) {
  const loads = series.loads[task];
  return (loads ? `${loads[0]} of ${loads[1]}` : "") + (series.shouldTrigger[task] ? "" : " (should not)");
}

function passes(filter, series, task) {
  if (filter !== "unloaded") return filter === "all" || change(series, task) === filter;
  return series.shouldTrigger[task] && series.loads[task]?.[0] < series.loads[task]?.[1];
}

function listTasks() {
  const series = data.series[byId("series").value];
  if (!series) {
    byId("count").textContent = "No task has a score in every arm.";
    return;
  }
  const filter = byId("filter").value;
  const search = byId("search").value.toLowerCase();
  const matching = [...series.tasks.keys()].filter(
    (task) =>
      passes(filter, series, task) &&
      `${series.tasks[task]} ${series.families[task]} ${series.texts[task]}`.toLowerCase().includes(search),
  );
  const hasSteps = series.steps.some((steps) => steps[0] !== null);
  const scored = series.preferences ? Object.keys(series.preferences) : series.arms;
  const numbers = [...scored, ...(hasSteps ? series.arms.map((arm) => `steps, ${arm}`) : [])];
  byId("task-head").replaceChildren(
    element(
      "tr",
      "",
      ...["task", series.families.some(Boolean) ? "family" : "", "change"].map((text) => element("th", "", text)),
      ...(hasLoads ? [element("th", "", "loaded")] : []),
      ...numbers.map((text) => element("th", "number", text)),
    ),
  );
  byId("task-rows").replaceChildren(...matching.slice(0, MOST_ROWS).map((task) => taskRow(series, task, hasSteps)));
  byId("count").textContent =
    `${matching.length} of ${series.tasks.length} tasks` +
    (matching.length > MOST_ROWS ? `; the first ${MOST_ROWS} are listed` : "") +
    (data.cut ? ". The study is too large for this page to hold all of it" : "");
  byId("detail").replaceChildren();
}

function taskRow(series, task, hasSteps) {
  const cells = (values, digits) => values.map((value) => element("td", "number", value?.toFixed(digits) ?? ""));
  const row = element(
    "tr",
    "",
    element("td", "", element("button", "link", series.tasks[task]), element("div", "note", series.texts[task])),
    element("td", "", series.families[task]),
    element("td", change(series, task), change(series, task)),
    ...(hasLoads ? [element("td", "", loadsOf(series, task))] : []),
    ...cells(series.preferences ? Object.values(series.preferences).map((it) => it[task]) : series.scores[task], 2),
    ...(hasSteps ? cells(series.steps[task], 1) : []),
  );
  row.addEventListener("click", () => {
    document.querySelector(".chosen")?.classList.remove("chosen");
    row.classList.add("chosen");
    showTask(series, task);
  });
  return row;
}

function showTask(series, task) {
  const runs = Object.entries(series.episodes[task]);
  const heading = element("h3", "", series.tasks[task]);
  if (!runs.length) {
    const why = data.cut ? "Use skillrc episode to read them." : "They come only from a study folder.";
    byId("detail").replaceChildren(heading, element("p", "note", `This page has no transcripts of this task. ${why}`));
    return;
  }
  const scores = (arms) => series.arms.filter((arm) => arms[arm]).map((arm) => `${arm} ${arms[arm][1] ?? ""}`.trim());
  const choice = element("select", "", ...runs.map(([name, arms]) => new Option(`${name}: ${scores(arms).join(", ")}`)));
  choice.selectedIndex = Math.max(0, runs.findIndex(([, arms]) => arms.none?.[1] !== arms.true?.[1]));
  const columns = element("div", "arms");
  const show = async () => {
    const index = choice.selectedIndex;
    const built = await armColumns(series.arms, runs[index][1]);
    if (index === choice.selectedIndex) columns.replaceChildren(...built);
  };
  choice.addEventListener("change", show);
  byId("detail").replaceChildren(heading, element("label", "", "Run ", choice), columns);
  show();
}

async function unpack(key) {
  const bytes = Uint8Array.from(atob(data.transcripts[key]), (mark) => mark.charCodeAt(0));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).json();
}

// The turn of the first action that the other episode did not take. Thoughts are not actions.
function firstDifference(turns, otherTurns) {
  const others = otherTurns.filter((turn) => turn.command !== null);
  return turns.filter((turn) => turn.command !== null).find((turn, n) => turn.command !== others[n]?.command);
}

async function armColumns(order, episodes) {
  const arms = order.filter((arm) => episodes[arm]);
  const transcripts = await Promise.all(arms.map((arm) => unpack(episodes[arm][0])));
  return arms.map((arm, n) => {
    const [, score, end, steps, loaded] = episodes[arm];
    const transcript = transcripts[n];
    // Each arm is held against the first, and the first against the skill, or else the last.
    const other = n > 0 ? 0 : arms.indexOf("true") > 0 ? arms.indexOf("true") : arms.length - 1;
    const differing = firstDifference(transcript.turns, transcripts[other].turns);
    const promptLink = (call) => link("prompt", () => showPrompt(arm, transcript, call));
    const turns = transcript.turns.map((turn, call) => {
      const kind = turn.command === null ? "thought" : turn.valid ? "" : "invalid";
      const node = element("div", `turn ${kind}`, promptLink(call), element("pre", "reply", `> ${turn.reply || turn.command || ""}`));
      if (turn.reply && turn.command !== null && turn.command !== turn.reply.trim()) node.append(element("p", "note", `played as: ${turn.command}`));
      node.append(element("pre", "", turn.observation));
      if (turn === differing) {
        node.classList.add("differs");
        node.append(element("p", "note", `First action that differs from ${arms[other]}`));
      }
      return node;
    });
    if (transcript.prompts.length > turns.length) {
      turns.push(element("div", "turn", promptLink(turns.length), element("p", "note", "This prompt got no reply.")));
    }
    turns.push(...(transcript.duels ?? []).map((text) => element("div", "turn", element("p", "note", text))));
    const unknown = hasLoads && arm !== "none" ? "loading unknown" : "";
    const facts = [end.replaceAll("_", " "), score === null ? "" : `score ${score}`, steps === null ? "" : `${steps} step(s)`];
    facts.push(loaded === null ? unknown : loaded ? "loaded" : "not loaded");
    const heading = element("h4", "", `${arm}: ${facts.filter(Boolean).join(", ")}`);
    return element("div", "arm", heading, element("div", "turn", element("pre", "", transcript.opening)), ...turns);
  });
}

function showPrompt(arm, transcript, call) {
  let [system, user] = ["", ""];
  for (const prompt of transcript.prompts.slice(0, call + 1)) {
    if (prompt.system !== null) system = prompt.system.map((n) => data.paragraphs[n]).join("\n\n");
    // `kept` counts code points, which a JavaScript string's own length does not.
    user = [...user].slice(0, prompt.kept).join("") + prompt.added;
  }
  byId("prompt-title").textContent = `${arm}, call ${call + 1}, exactly as sent`;
  byId("prompt-system").textContent = system;
  byId("prompt-user").textContent = user;
  byId("prompt").showModal();
}

if (!hasLoads) byId("unloaded").remove();
byId("series").append(...data.series.map((series, n) => new Option(series.label, n)));
for (const id of ["series", "filter", "search"]) byId(id).addEventListener("input", listTasks);
listTasks();
