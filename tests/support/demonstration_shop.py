"""The invented shop in which our WebShop demonstrations were played."""

from tests.support.toy_shop import ToyShop, item, write_files


def _options(**groups):
    return {name: [{"value": it} for it in values] for name, values in groups.items()}


_PRODUCTS = {
    "B0K4TR81QX": {
        "name": "Halden Retro Bar Stool, Faux Leather Seat, Backless, for Kitchen Counter",
        "pricing": "$84.00",
        "small_description": ["Legs of solid wood", "Easy clean seat", "Holds up to 250 lb"],
        "customization_options": _options(size=["24 inch", "30 inch"]),
    },
    "B0M2WD57LA": {
        "name": "Orrin Velvet Bar Stool with Brass Legs, Set of 2",
        "pricing": "$219.00",
    },
    "B0F9HC30ZE": {"name": "Replacement Wood Legs for a Stool or Bench", "pricing": "$21.50"},
    "B0P7NS62VB": {
        "name": "Tavish Machine Washable Cushion Cover for Living Room, Plain Linen",
        "pricing": "$13.99",
        "customization_options": _options(size=["16 x 16", "20 x 20"]),
    },
    "B0C5JY94RD": {
        "name": "Wrenfield Cushion Cover, Quiet Harbor and Other Prints",
        "pricing": "$9.49",
        "small_description": ["Machine washable", "Suits any living room"],
        "customization_options": _options(color=["autumn fields", "quiet harbor"]),
    },
    "B0X8EG16TU": {"name": "Feather Cushion Pad, 18 Inch, Pack of 2", "pricing": "$24.00"},
    "B0D3QA75MK": {
        "name": "Lumley Vanity Light in Brushed Nickel with Clear Glass Shades",
        "pricing": "$112.00",
        "customization_options": _options(size=["2-light", "3-light"]),
    },
    "B0H6VZ48CN": {"name": "Brushed Nickel Towel Bar, 24 Inch", "pricing": "$27.95"},
    "B0S1LB23WY": {"name": "Clear Glass Shade for a Pendant Light", "pricing": "$16.00"},
}
_WANTED = {
    "B0K4TR81QX": (
        "Find me bar stools with faux leather, solid wood",
        "faux leather",
        "solid wood",
    ),
    "B0C5JY94RD": ("Find me machine washable cushion covers for living room", "machine washable"),
    "B0D3QA75MK": ("Find me vanity lights with brushed nickel, clear glass", "brushed nickel"),
}


def demonstration_shop(folder):
    mined = {asin: {"attributes": []} for asin in _PRODUCTS} | {
        asin: {"attributes": traits, "instruction": text, "instruction_attributes": traits}
        for asin, (text, *traits) in _WANTED.items()
    }
    items = [item(asin, **fields) for asin, fields in _PRODUCTS.items()]
    return ToyShop(data=write_files(folder, items, mined))
