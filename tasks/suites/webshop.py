"""WebShop (Yao et al., 2022): its product files, and goals made from them."""

import re
from collections.abc import Mapping
from pathlib import Path
from random import Random
from typing import Annotated, Any

from pydantic import Field

from planfirst.errors import InputError
from planfirst.tasks.environments import Environment
from planfirst.tasks.examples import built_in_examples
from planfirst.tasks.suite import Draw, Suite, Task
from planfirst.tasks.suites.published import pooled, reading
from planfirst.tasks.suites.shop import Goal, Product, Shop
from planfirst.tools.corpus import Corpus, Page

MOST_RESULTS = 50
UNSTATED_PRICE = 100.0

_INSTRUCTIONS = "Buy the product that fits the request best. Click each option that it asks for before you buy."


def webshop(draw: Draw, *, path: Path, page_size: Annotated[int, Field(ge=1, le=MOST_RESULTS)] = 3) -> Suite:
    """Find and buy a product in a text shop. path= is the folder of WebShop's product and attribute files.

    It must hold `items_ins*.json`, and `items_shuffle*.json` or `documents*.jsonl`. The limit is 15 steps. A purchase
    scores likeness × (attributes met + options met + price met) ÷ (attributes + options + 1). Likeness is 0 if the two
    titles share no word, and 0.1 if under a tenth. It is 1 if they share over a fifth, or if the products share a
    search term or two categories, and otherwise 0.5.
    """
    products, goals = read_shop(path.expanduser(), draw.seed)
    pages = (
        Page(f"{p.code} {p.name}", (" ".join([p.name, p.description, *p.features[:1]]),)) for p in products.values()
    )
    corpus = Corpus(pooled(pages))

    def find(query: str) -> list[Product]:
        return [products[page.title.partition(" ")[0]] for page, _ in corpus.ranked(query, MOST_RESULTS)]

    tasks = [
        Task(code, request, columns={"options": str(len(goal.options))}, private={"attributes": goal.attributes})
        for code, (request, goal) in goals.items()
    ]
    actions = {"Search": Shop.search, "Click": Shop.click}
    environment = Environment(lambda task: Shop(find, goals[task.id][1], page_size), actions)
    return environment.suite(tasks, examples=built_in_examples("webshop"), instructions=_INSTRUCTIONS, max_steps=15)


def read_shop(folder: Path, seed: int) -> tuple[dict[str, Product], dict[str, tuple[str, Goal]]]:
    """The products, and a request and goal for each one that has an instruction."""
    with reading(_file(folder, "items_ins*"), "WebShop's attributes") as (notes,):
        with reading(_file(folder, "items_shuffle*", "documents*"), "WebShop's products") as records:
            listed = (record.get("product", record) for record in records)
            products = {item["asin"]: _product(item, notes.get(item["asin"], {})) for item in listed}
        wanted = [product for code, product in products.items() if notes.get(code, {}).get("instruction")]
        return products, {p.code: _goal(p, notes[p.code], Random(f"{seed} {p.code}")) for p in wanted}


def _file(folder: Path, *patterns: str) -> Path:
    """The smallest that fits, since the full catalogue may lie beside the 1,000 products."""
    if not (files := [file for pattern in patterns for file in folder.glob(pattern)]):
        raise InputError(f"{folder} has no {patterns[0]}.json. Give path= the folder of WebShop's data files.")
    return min(files, key=lambda file: file.stat().st_size)


def _product(item: Mapping[str, Any], notes: Mapping[str, Any]) -> Product:
    prices = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d)", "", str(item.get("pricing") or "")))
    features = item["small_description"] or []
    options = {
        name.lower(): tuple(dict.fromkeys(choice["value"].strip().lower() for choice in choices))
        for name, choices in (item["customization_options"] or {}).items()
        if choices
    }
    return Product(
        item["asin"],
        item["name"],
        float(prices[0]) if prices else UNSTATED_PRICE,
        item["full_description"] or "",
        tuple(features) if isinstance(features, list) else (features,),
        options,
        tuple(notes.get("attributes", ())),
        item["query"].lower().strip(),
        frozenset(part.strip() for part in item["product_category"].split("›")),
    )


def _goal(product: Product, notes: Mapping[str, Any], random: Random) -> tuple[str, Goal]:
    # A value that two options share could be clicked for only one of them.
    values = [value for choices in product.options.values() for value in choices]
    usable = {name: [v for v in choices if v and values.count(v) == 1] for name, choices in product.options.items()}
    options = {name: random.choice(choices) for name, choices in usable.items() if choices}
    max_price = 10.0 * (product.price // 10 + random.randint(2, 4))
    asked = ", and ".join(f"{name}: {value}" for name, value in options.items())
    wanted = f"{notes['instruction']} with {asked}" if asked else notes["instruction"]
    request = f"{wanted}, and price lower than {max_price:.2f} dollars"
    return request, Goal(product, tuple(notes["instruction_attributes"]), options, max_price)
