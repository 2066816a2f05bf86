"""Small games of our own in ALFWorld's file format, for tests that have no data set.

The predicates are the format's, and the phrases those that the simulated player and the tests
read. A slow test plays them on the official engine too.
"""

import json
import random

from skillrc.envs.alfworld.environment import Alfworld

AT = "(atLocation ?who ?spot)"
BY = f"{AT} (receptacleAtLocation ?it ?spot)"
WHO, SPOT, IT, THING = "?who - agent", "?spot - location", "?it - receptacle", "?thing - object"
HANDLING = f"{THING} {IT} {WHO} {SPOT}"
REACHES = f"{BY} (or (opened ?it) (not (openable ?it)))"
HOLDS = "(holds ?who ?thing)"
# For each action: its parameters, what it needs and what it does.
ACTIONS = {
    "pockets": (WHO, "", "(idled)"),
    "glance": (f"{WHO} {SPOT}", AT, "(idled)"),
    "peer": (f"{IT} {WHO} {SPOT}", BY, "(idled)"),
    "study": (f"{THING} {WHO}", HOLDS, "(idled)"),
    "walk": (
        f"{IT} {WHO} ?spot ?end - location",
        f"{AT} (receptacleAtLocation ?it ?end)",
        f"(atLocation ?who ?end) (not {AT})",
    ),
    "unlatch": (f"{IT} {WHO} {SPOT}", f"{BY} (not (opened ?it)) (openable ?it)", "(opened ?it)"),
    "latch": (f"{IT} {WHO} {SPOT}", f"{BY} (opened ?it) (openable ?it)", "(not (opened ?it))"),
    "lift": (
        HANDLING,
        f"{REACHES} (not (holdsAny ?who)) (inReceptacle ?thing ?it) (pickupable ?thing)",
        f"(holdsAny ?who) {HOLDS} (not (objectAtLocation ?thing ?spot)) "
        "(not (inReceptacle ?thing ?it))",
    ),
    "PutObject": (
        f"{HANDLING} ?outer - rtype ?inner - otype",
        f"{REACHES} {HOLDS} (receptacleType ?it ?outer) (objectType ?thing ?inner) "
        "(canContain ?outer ?inner)",
        f"(not (holdsAny ?who)) (not {HOLDS}) (objectAtLocation ?thing ?spot) "
        "(inReceptacle ?thing ?it)",
    ),
    "wash": (
        HANDLING,
        f"{BY} {HOLDS} (receptacleType ?it sinkbasinType) (cleanable ?thing)",
        "(isClean ?thing)",
    ),
    "warm": (
        HANDLING,
        f"{BY} {HOLDS} (receptacleType ?it microwaveType) (heatable ?thing)",
        "(not (isCool ?thing)) (isHot ?thing)",
    ),
    "chill": (
        HANDLING,
        f"{BY} {HOLDS} (receptacleType ?it fridgeType) (coolable ?thing)",
        "(not (isHot ?thing)) (isCool ?thing)",
    ),
    "switch": (
        HANDLING,
        f"{BY} (inReceptacle ?thing ?it) (toggleable ?thing)",
        "(isToggled ?thing)",
    ),
    "cut": (
        f"?blade {THING} {WHO} {SPOT}",
        f"{AT} (holds ?who ?blade) (objectType ?blade knifeType) (sliceable ?thing) "
        "(objectAtLocation ?thing ?spot)",
        "(isSliced ?thing)",
    ),
}
PREDICATES = [
    "idled",
    "holdsAny ?x",
    *(f"{it} ?x" for it in ("openable", "opened", "pickupable", "toggleable", "sliceable")),
    *(f"{it} ?x" for it in ("cleanable", "heatable", "coolable", "isToggled", "isSliced")),
    *(f"{it} ?x" for it in ("isClean", "isHot", "isCool")),
    *(f"{it} ?x ?y" for it in ("atLocation", "receptacleAtLocation", "objectAtLocation", "holds")),
    *(f"{it} ?x ?y" for it in ("inReceptacle", "receptacleType", "objectType", "canContain")),
]
FURNITURE = ["countertop", "shelf", "drawer", "sinkbasin", "microwave", "fridge", "desk"]
CLUTTER = ["apple", "fork", "pen", "book", "plate", "vase", "watch", "candle"]
TREATMENTS = {
    "clean": ("cleanable", "isClean"),
    "heat": ("heatable", "isHot"),
    "cool": ("coolable", "isCool"),
}


class ToyAlfworld(Alfworld):
    def official(self):
        """The official engine is slow, and may not be installed."""
        return self


def domain(actions=ACTIONS):
    written = [
        f"(:action {name} :parameters ({parameters})\n"
        f" :precondition (and {needs})\n :effect (and {does}))"
        for name, (parameters, needs, does) in actions.items()
    ]
    return (
        "(define (domain toy) (:requirements :adl)\n"
        "(:types agent location receptacle object otype rtype)\n"
        f"(:predicates {' '.join(f'({it})' for it in PREDICATES)})\n" + "\n".join(written) + ")"
    )


def grammar(verb, goal):
    to, reached = ("in/on", "end") if verb == "put" else ("to", "it")
    actions = {
        "pockets": ("inventory", "#load#"),
        "glance": ("look", "#around#"),
        "peer": ("examine {it}", "#sight#"),
        "study": ("examine {thing}", "#state#"),
        "walk": ("go to {it}", f"You arrive at {{{reached}}}. #sight#"),
        "unlatch": ("open {it}", "You open the {it}. #sight#"),
        "latch": ("close {it}", "You close the {it}."),
        "lift": ("take {thing} from {it}", "You pick up the {thing} from the {it}."),
        "PutObject": (
            f"{verb} {{thing}} {to} {{it}}",
            f"You {verb} the {{thing}} {to} the {{it}}.",
        ),
        "wash": ("clean {thing} with {it}", "You clean the {thing} using the {it}."),
        "warm": ("heat {thing} with {it}", "You heat the {thing} using the {it}."),
        "chill": ("cool {thing} with {it}", "You cool the {thing} using the {it}."),
        "switch": ("use {thing}", "The {thing} lights up."),
        "cut": ("slice {thing} with {blade}", "The {blade} goes through the {thing}."),
    }
    beside = "atlocation(who:agent, spot:location) & "
    beside += "receptacleatlocation(it:receptacle, spot:location)"
    inside = "[{'a ' + x.name | inreceptacle(x:object, it:receptacle)}]"
    room = "You are in the middle of a room. Looking quickly around you, you see "
    furniture = "[{'a ' + it.name | receptacleatlocation(it:receptacle, far:location)}]"
    # Each rule's phrases by their conditions, of which the last is empty.
    rules = {
        "intro": {
            "": f"-= Welcome to TextWorld, ALFRED! =-\n\n{room}{furniture}.\n\n"
            f"Your task is to: {goal}."
        },
        "around": {
            beside: f"You are facing the [{{it | {beside}}}]. Next to it, you see nothing.",
            "": f"{room}nothing.",
        },
        "sight": {
            "opened(it:receptacle)": f"The {{it}} is open. In it, you see {inside}.",
            "openable(it:receptacle)": "The {it} is closed.",
            "": f"On the {{it}}, you see {inside}.",
        },
        "state": {"ishot(thing:object)": "This is a hot {thing}.", "": "It is just a {thing}."},
        "load": {
            "holdsany(who:agent)": "You are carrying: a {x | holds(who:agent, x:object)}.",
            "": "You are not carrying anything.",
        },
        "list_empty": {"": "nothing"},
        "list_separator": {"": ", "},
        "list_last_separator": {"": ", and "},
    }
    block = {
        name: [{"condition": condition, "rhs": phrase} for condition, phrase in phrases.items()]
        for name, phrases in rules.items()
    }
    return f'grammar :: """{json.dumps(block)}""";\n' + "\n".join(
        f'action {name} {{ template :: "{template}"; feedback :: "{feedback}"; }}'
        for name, (template, feedback) in actions.items()
    )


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
        f"(define (problem toy) (:domain toy) (:objects {' '.join(declared)}) "
        f"(:init {' '.join(facts)}) "
        f"(:goal (and (exists (?r - receptacle) (exists (?o - object) (and {condition}))))))"
    )
    # As in ALFWorld, a basin's id is that of its sink, with a suffix.
    problem = problem.replace("sinkbasin_bar_0", "sink_bar_0_bar_sinkbasin")
    return {
        "pddl_domain": domain(),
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
