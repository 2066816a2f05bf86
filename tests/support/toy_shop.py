"""A small catalogue in WebShop's raw format, and a shop that needs no spaCy.

`write_shop` gives 45 products with 36 synthetic goals each, so 1,620 sessions: enough for all three
splits. Each product has one human goal too. With `colours=1, sizes=1` there are 45 sessions.
"""

import json
import re

from skillrc.envs.webshop.environment import WebShop

TARGET = "env._target_=tests.support.toy_shop.ToyShop"
KINDS = ["kettle", "lantern", "backpack", "blanket", "teapot", "stool", "apron", "mug", "rug"]
MAKERS = ["Arlo", "Brisk", "Corvid", "Dunmore", "Elkin"]
TRAITS = ["easy clean", "hand made", "heavy duty", "travel size", "long lasting"]
COLOURS = ["Red", "Blue", "Green", "Black", "White", "Yellow"]
SIZES = ["Mini", "Small", "Medium", "Large", "Jumbo", "Giant"]


class EveryWordANoun:
    name = "every-word"

    def nouns(self, titles):
        return [re.findall(r"\w+", title.lower()) for title in titles]


class ToyShop(WebShop):
    def _tagger(self):
        return EveryWordANoun()


def item(asin, name, **fields):
    return {
        "asin": asin,
        "name": name,
        "full_description": "",
        "small_description": [""],
        "pricing": "$5.00",
        "customization_options": "",
        "images": [""],
        "category": "home",
        "query": name.lower(),
        "product_category": "Home",
        **fields,
    }


def write_files(folder, items, mined, written=None):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "items_shuffle_1000.json").write_text(json.dumps(items))
    (folder / "items_ins_v2_1000.json").write_text(json.dumps(mined))
    if written is not None:
        (folder / "items_human_ins.json").write_text(json.dumps(written))
    return folder


def write_shop(folder, colours=6, sizes=6, makers=MAKERS):
    """Searching for a goal's instruction finds its product first."""
    items, mined, written = [], {}, {}
    options = {
        "Color": [{"value": value} for value in COLOURS[:colours]],
        "Size": [{"value": value} for value in SIZES[:sizes]],
    }
    for number, (maker, kind) in enumerate((m, k) for m in makers for k in KINDS):
        asin, trait, low = f"T{number:09}", TRAITS[number % len(TRAITS)], 8 + 3 * number
        items.append(
            item(
                asin,
                f"{maker} {kind.title()}",
                full_description=f"A {trait} {kind} for every day.",
                small_description=[f"Made by {maker}.", "Ships in a box."],
                pricing=f"${low}.50 - ${low + 30}.00" if number % 3 else f"${low}.50",
                customization_options=options,
                query=f"{kind}s",
                product_category=f"Home \u203a {kind.title()}s",
            )
        )
        mined[asin] = {
            "attributes": [trait],
            "instruction": f"Find me a {trait} {kind} by {maker}",
            "instruction_attributes": [trait],
        }
        written[asin] = [
            {
                "instruction": f"i need a red {kind} from {maker.lower()} that is {trait}.",
                "instruction_attributes": [trait],
                "instruction_options": ["red"],
            }
        ]
    return write_files(folder, items, mined, written)


def winning_actions(env, task):
    """For a synthetic goal of `write_shop`, read from its first page as a shopper would."""
    instruction = env.opening(task).split(" [SEP] ")[2]
    clicks = [task.cluster, *re.findall(r"(?:color|size): (\w+)", instruction), "Buy Now"]
    return [f"search[{instruction}]", *(f"click[{it}]" for it in clicks)]
