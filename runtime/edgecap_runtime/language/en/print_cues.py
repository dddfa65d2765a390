"""The printed words that show what a passage is. Packs travel, so some are in other languages than English."""

import re


def words(alternatives: str) -> re.Pattern[str]:
    """Any of these as whole words, in either case. A space may be missing, as it often is after OCR."""
    pattern = "|".join(each.strip() for each in alternatives.split(";")).replace(" ", r"\s*")
    return re.compile(rf"(?<![^\W\d_])(?:{pattern})(?![^\W\d_])", re.IGNORECASE)


# What an allergen may be printed as. The first is the name that people ask by.
ALLERGENS = (
    "milk dairy lactose whey casein caseinate butter buttermilk cream cheese yogurt yoghurt ghee",
    "egg albumen albumin mayonnaise",
    "gluten wheat barley rye oat spelt semolina malt durum coeliac celiac",
    "nut peanut groundnut almond hazelnut walnut cashew pecan pistachio macadamia",
    "soy soya soybean tofu",
    "fish anchovy anchovies cod salmon tuna",
    "shellfish crustacean mollusc shrimp prawn crab lobster",
    "sesame tahini",
    "sulphite sulfite",
    "celery celeriac",
    "mustard",
    "lupin",
    "meat pork beef chicken gelatin gelatine lard",
    "sugar sucrose glucose fructose dextrose syrup",
    "caffeine decaf decaffeinated",
    "alcohol alcoholic ethanol",
)
DIETS = "vegan", "vegetarian", "halal", "kosher"

# Words that change the meaning of those around them.
QUALIFIER = words(
    r"""no; not; non; never; nor; none; cannot; \w+n\Wt; without; free; may; might; traces?; unless; except; only;
    if; until; avoid; unsuitable; instead; less; reduced; low; imitation; substitute; alternative; style"""
)
CLAIM = words(f"free; suitable; safe; contains?; {'; '.join(DIETS)}; gluten; nuts?; peanuts?; dairy; lactose; sugars?")
_JOINING = "for; of; with; without; from; to; in; and; or; than"
ENDS_UNFINISHED = re.compile(words(f"{_JOINING}; an?; the; contains?; is; are").pattern + r"\s*$|[&,]$", re.IGNORECASE)
STARTS_UNFINISHED = words(rf"{_JOINING}; flavou?r(?:ed)?; diets?; &")
