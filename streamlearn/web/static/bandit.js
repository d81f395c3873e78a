"use strict";
// The cards of a bandit: what each policy earns, and each action's share and reward.

const LISTED_ACTIONS = 30;
const reward = (value) => amount(Number(value.toPrecision(3)));

function showRewards(entries, { baselines }) {
  showTable("scores", ["", "reward", "95% interval", "effective rows"], entries.map(({ name, color, card }) => [
    make("span", "", dot(color), name),
    card.can_tell ? reward(card.reward) : "cannot tell",
    card.can_tell ? `${reward(card.lower)} to ${reward(card.upper)}` : "–",
    count(card.effective_rows),
  ]));
  const others = Object.keys(baselines).map((name) => `“${name.replace("_", " ")}” ${BASELINES[name]}`);
  fill("scores-note", `A policy that did not act is judged on the events where it might have chosen the same, which its effective rows count. Of the grey rows, ${others.join("; ")}.`);
}

function showActions({ summary: { bandit }, exploring }) {
  const listed = bandit?.actions.slice(0, LISTED_ACTIONS) ?? [];
  const names = nameElements(listed.map(({ action }) => action));
  const largest = Math.max(...listed.map(({ share }) => share));
  showTable("actions", ["", "share", "", "rewards", "mean reward"], listed.map((each, place) => [
    names[place], orDash(each.share, percent), meter(bar(each.share, largest)), count(each.rewards), orDash(each.reward, reward),
  ]));
  if (!bandit) return;
  const others = bandit.actions.length + bandit.other_actions - listed.length;
  const excluded = Object.entries(bandit.excluded).map(([rule, offers]) => `The rule ${rule} excluded ${counted(offers, "offered action")}.`);
  fill("actions-note", [others ? `${count(others)} more are not listed.` : "", exploring, ...excluded].join(" "));
}

function chancesTable(actions) {
  const listed = actions.slice(0, LISTED_ACTIONS);
  const names = nameElements(listed.map(({ action }) => String(action)));
  return table("Chances", ["action", "chance", "", "expected reward"], listed.map((each, place) => [
    names[place], percent(each.probability), meter(bar(each.probability, 1)), orDash(each.score, reward),
  ]));
}
