"""WebShop's reward: the share of attributes, options and price met, times a factor for type."""

import re
from collections.abc import Callable, Sequence
from difflib import SequenceMatcher

from skillrc.envs.webshop._goals import Goal, Option
from skillrc.envs.webshop._product import Product

Nouns = Callable[[str], Sequence[str]]
"""A title's nouns and names in lower case, with repeats."""

# The benchmark reduces an option to the first of these that it contains, even inside a word.
_COLOUR_WORDS = """
alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze brown
burgundy camel camo caramel champagne charcoal cheetah chestnut chocolate christmas coffee cognac
copper coral cranberry cream crystal dark denim eggplant elephant espresso fuchsia gold granite
grape graphite grass gray green grey heather indigo ivory ivy khaki lavender lemon leopard light
lilac lime magenta maroon mauve merlot midnight mint mocha multicolor mushroom mustard natural navy
nude olive orange peach pewter pink plum purple rainbow red rose royal rust sand sapphire seashell
silver skull slate steel stone stonewash sunflower tan taupe teal tiger turquoise violet walnut
wheat white wine yellow
"""
_COLOURS = _COLOUR_WORDS.split()
_ALIKE_ABOVE = 85
_DROPPED = dict.fromkeys(range(128, 256))


def reward(goal: Goal, bought: Product, chosen: Sequence[str], price: float, nouns: Nouns) -> float:
    texts = [it.lower() for it in (bought.title, " ".join(bought.features), bought.description)]
    attributes = sum(
        any(wanted in text for text in texts) or any(alike(it, wanted) for it in bought.attributes)
        for wanted in goal.attributes
    )
    options = sum(
        any(alike(_by_colour(it), _by_colour(wanted)) for it in chosen) for wanted in goal.options
    )
    met = attributes + options + (price <= goal.price_cap)
    asked = len(goal.attributes) + len(goal.options) + 1
    return met / asked * _type_factor(goal.product, bought, nouns)


def _type_factor(wanted: Product, bought: Product, nouns: Nouns) -> float:
    words = nouns(wanted.title)
    shared = len(set(words) & set(nouns(bought.title))) / len(words) if words else 0.2
    if shared < 0.1:
        return 0.1 if shared else 0.0
    same_shelf = len(_categories(wanted) & _categories(bought)) >= 2
    return 1.0 if shared > 0.2 or same_shelf or wanted.query == bought.query else 0.5


def _categories(product: Product) -> set[str]:
    return {name.strip() for name in product.category_path.split("\u203a")}


def _by_colour(option: Option) -> str:
    """A name and value are reduced only if one of them is a colour, and else compared together."""
    return next((colour for colour in _COLOURS if colour in option), str(option))


def alike(first: str, second: str) -> bool:
    """By the token set ratio of thefuzz 0.19, which WebShop pins. Later releases differ."""
    own, other = (
        set(re.sub(r"\W", " ", it.translate(_DROPPED)).lower().split()) for it in (first, second)
    )
    if not own or not other:
        return False
    common = sorted(own & other)
    both, left, right = (" ".join(common + sorted(it)) for it in ((), own - other, other - own))
    pairs = ((both, left), (both, right), (left, right))
    matchers = (SequenceMatcher(None, *pair) for pair in pairs if pair[0])
    # The quick ratio is an upper bound.
    return any(
        100 * it.quick_ratio() > _ALIKE_ABOVE and round(100 * it.ratio()) > _ALIKE_ABOVE
        for it in matchers
    )
