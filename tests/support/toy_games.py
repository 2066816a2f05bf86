"""Small games of our own in ALFWorld's file format, for tests that have no data set.

Their domain and grammars are placeholders, which importing this module makes known to the
native engine. The slow tests hold that engine to the official one on real games.
"""

import json
import random

from skillrc.envs.alfworld import _dialects
from skillrc.envs.alfworld._environment import Alfworld

DOMAIN = "(define (domain toy))"
FURNITURE = ["countertop", "shelf", "drawer", "sinkbasin", "microwave", "fridge", "desk"]
CLUTTER = ["apple", "fork", "pen", "book", "plate", "vase", "watch", "candle"]
TREATMENTS = {
    "clean": ("cleanable", "isClean"),
    "heat": ("heatable", "isHot"),
    "cool": ("coolable", "isCool"),
}


class ToyAlfworld(Alfworld):
    def official(self):
        """The official engine cannot read these games."""
        return self


def grammar(verb, goal):
    return f'"Your task is to: {goal}."\naction PutObject {{ template :: "{verb} "; }}'


_dialects.DOMAINS[_dialects.domain_fingerprint(DOMAIN)] = _dialects.Domain(
    frozenset({"sinkbasintype"}), has_help=False
)
for _verb in ("put", "move"):
    _dialects.GRAMMARS[_dialects.grammar_fingerprint(grammar(_verb, ""))] = _verb


def game(treatment=None, verb="put", places=None):
    """A mug must reach the desk. `places` says where each object starts."""
    places = places or {"mug": "drawer", "pen": "shelf"}
    declared = ["agent1 - agent", "loc_bar_start - location"]
    facts = ["(atLocation agent1 loc_bar_start)"]
    for name in FURNITURE:
        declared += [f"{name}_bar_0 - receptacle", f"{name}Type - rtype"]
        declared += [f"loc_bar_{name[:4]} - location"]
        facts += [f"(receptacleType {name}_bar_0 {name}Type)", f"(canContain {name}Type mugType)"]
        facts += [f"(receptacleAtLocation {name}_bar_0 loc_bar_{name[:4]})"]
    facts += [f"(openable {name}_bar_0)" for name in ("drawer", "microwave", "fridge")]
    for name, place in places.items():
        declared += [f"{name}_bar_0 - object", f"{name}Type - otype"]
        facts += [f"(objectType {name}_bar_0 {name}Type)", f"(pickupable {name}_bar_0)"]
        facts += [f"(inReceptacle {name}_bar_0 {place}_bar_0)"]
    facts += [f"({ability} mug_bar_0)" for ability, _ in TREATMENTS.values()]
    placed = "(objectType ?o mugType) (receptacleType ?r deskType)"
    condition, goal = f"(inReceptacle ?o ?r) {placed}", "put a mug in desk"
    if treatment:
        ability, state = TREATMENTS[treatment]
        condition = f"({ability} ?o) {placed} ({state} ?o) (inReceptacle ?o ?r)"
        goal = f"{treatment} some mug and put it in desk"
    problem = (
        f"(define (problem toy) (:domain alfred) (:objects {' '.join(declared)}) "
        f"(:init {' '.join(facts)}) "
        f"(:goal (and (exists (?r - receptacle) (exists (?o - object) (and {condition}))))))"
    )
    # As in ALFWorld, a basin's id is that of its sink, with a suffix.
    problem = problem.replace("sinkbasin_bar_0", "sink_bar_0_bar_sinkbasin")
    return {
        "pddl_domain": DOMAIN,
        "grammar": grammar(verb, goal),
        "pddl_problem": problem,
        "solvable": True,
    }


def write_game(data, goal_folder, fields, trial="trial_0", split="valid_unseen"):
    path = data / "json_2.1.1" / split / goal_folder / trial / "game.tw-pddl"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(fields))
    return path


def write_games(data, count, verb="put", split="valid_unseen"):
    for number in range(count):
        rng = random.Random(number)
        treatment = [None, *TREATMENTS][number % 4]
        places = {name: rng.choice(FURNITURE[:4]) for name in ["mug", *CLUTTER]}
        family = f"pick_{treatment}_then_place_in_recep" if treatment else "pick_and_place_simple"
        fields = game(treatment, verb, places)
        write_game(data, f"{family}-Mug-None-Desk-{number}", fields, split=split)
    return data
