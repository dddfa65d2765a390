"""Choose the wearer photos to caption, and write each one's hint for `edgecap label --hints`.

    python recipes/wearer/hints.py WEARER/train.tsv PHOTOS/hints.csv

The photos are expected beside the output, as `<set>/<blob>.jpg`. The rows are shuffled, so that a run
that is stopped early is still balanced, and the head-camera frames all lie in the first half.
"""

import argparse
import csv
import itertools
import random
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

QUOTAS = {
    "egothink": 460, "egopoint": 42, "grocery_store": 430, "clothing": 200, "miniplaces": 650,
    "imagenet_det_200": 170, "imagenet_1_per_class": 230, "office_items": 130, "doordetect": 110,
    "houses": 90, "egoshots": 110, "edub": 60, "blv_road_nav": 110, "crosswalks": 45,
    "intersections": 25, "vialm": 80, "pot_curtain_toaster": 40,
}  # fmt: skip
HEAD_CAMERA_SETS = {"egothink", "egopoint"}
# In these sets too, a hand is the photographer's, and nobody else is in view.
FIRST_PERSON_SETS = HEAD_CAMERA_SETS | {"grocery_store", "clothing"}
# These places get five times the share of the others.
COMMON_PLACES = {"corridor", "staircase", "supermarket", "office"}

# A set's own label, then "=" and a natural name for it where the label is awkward.
PLACES = """corridor, staircase, supermarket, office, parking lot, locker room, shower, dining room, bridge,
art gallery, kindergarden classroom=classroom, lobby, classroom, airport terminal, yard, bar, auditorium,
candy store, highway, shed, butchers shop=butcher's shop, bus interior=inside of a bus, bathroom, food court,
conference room, courtyard, beauty salon, gas station, subway station platform=subway platform, playground,
botanical garden=garden, kitchen, clothing store, fountain, restaurant, laundromat, hospital room, bedroom,
market outdoor=outdoor market, bookstore, swimming pool outdoor=swimming pool, living room, bakery shop=bakery,
museum indoor=museum, driveway, phone booth, construction site, coffee shop, church outdoor=church,
railroad track, coast=beach, river"""
THINGS = """tie, head cabbage=cabbage, pencil box=pencil case, bow tie, trumpet, dog, burrito, soccer ball, diaper,
pretzel, banana, lemon, saxophone, flute, racket, fig, nail, traffic light, basketball, cucumber, strawberry,
face powder, bell pepper, pizza, plate rack, pomegranate, hamburger, train, orange, guacamole, drum, popsicle,
bagel, violin, pineapple, bird, artichoke, harmonica, mushroom, tennis ball, iPod=music player, waffle iron,
volleyball, domestic cat=cat, hair spray, baseball, hotdog=hot dog, tape player, golf ball, apple, tub, suit,
streetcar=tram, pillow, Loafer=shoe, corkscrew, soap dispenser, rubber eraser=eraser, carbonara=pasta,
fountain pen, plate, plastic bag, pickup=pickup truck, sleeping bag, street sign, pay-phone=pay phone,
letter opener, Granny Smith=green apple, toilet seat, dishrag=dishcloth, crutch, school bus, perfume,
hand blower=hair dryer, Band Aid=bandage, cheeseburger, crossword puzzle, sweatshirt, matchstick=match, lotion,
cup, meat loaf, shopping cart, trailer truck=truck, electric fan, medicine chest=medicine cabinet, fur coat,
toilet tissue=toilet paper, ice lolly=popsicle, candle, washer=washing machine, monitor, broom, power drill,
pot=flower pot, espresso maker=coffee machine, carpenter's kit=tool kit, bakery, ambulance, ice cream,
stone wall, vending machine, pop bottle=soda bottle, notebook=laptop, lampshade, spatula, pajama=pajamas,
dishwasher, wooden spoon, upright=piano, stove, zucchini, desktop computer, shower curtain,
barrow=wheelbarrow, toaster, frying pan, combination lock, binoculars, gas pump, saltshaker=salt shaker,
lawn mower, dial telephone=telephone, chainlink fence=wire fence, wallet, tray, photocopier, laptop,
jersey=t-shirt, screw, dumbbell, shopping basket, packet, grocery store, digital clock, cab=taxi, water jug,
wine bottle, safety pin, radio, electric guitar, restaurant, bucket, mashed potato, trolleybus=bus, teapot,
plunger, desk, beer bottle, menu, shoe shop, washbasin=sink, dough, minibus, loupe=magnifying glass, cardigan,
pill bottle, park bench, purse, crate, car mirror, can opener, buckle, broccoli, remote control, sliding door,
piggy bank, minivan, file=filing cabinet, mouse=computer mouse, wardrobe, four-poster=bed, fire engine,
space heater, sunglasses, strainer, hammer, cellular telephone=mobile phone, analog clock=clock,
acoustic guitar, swing, microphone, pitcher, paper towel, carton=cardboard box, wall clock, refrigerator,
mailbox, handkerchief, bathtub, backpack, apron, red wine, motor scooter, mixing bowl, jigsaw puzzle,
garbage truck, wool, wok, library, coffeepot=coffee pot, Labrador retriever=dog, television, teddy=teddy bear,
rocking chair, vacuum=vacuum cleaner, trench coat, soup bowl, patio, corn, rule=ruler, ashcan=trash can, sock,
envelope, computer keyboard, syringe, cowboy boot=boot, sewing machine, china cabinet, ladle, doormat, binder,
lipstick, radiator, mountain bike=bicycle, bannister=handrail, vase, picket fence, goblet=wine glass,
digital watch, quilt, moped, water bottle, chiffonier=chest of drawers, cleaver, parking meter,
moving van=van, table lamp, projector, cauliflower, mitten, measuring cup, lighter, bookshop, bookcase,
umbrella, screwdriver, padlock, Dutch oven=cooking pot, reflex camera=camera, running shoe,
bottlecap=bottle cap, pencil sharpener, mailbag=shoulder bag, Crock Pot=slow cooker, seat belt, tabby=cat,
book jacket=book, microwave, loudspeaker, crib, hamper=basket, modem, crash helmet=helmet, coffee mug,
cash machine, switch, studio couch=couch, scale, paintbrush, manhole cover, bath towel, window shade,
espresso=cup of coffee, sunscreen, shovel, butternut squash, swab=mop, whistle, necklace, ballpoint=pen, iron,
folding chair, beer glass, hair slide=hair clip, dining table, French loaf=loaf of bread, sandal, turnstile,
printer, jean=jeans"""
RENAMED = """outwear=jacket, longsleeve=long-sleeved top, soyghurt=carton of soy yoghurt,
oatghurt=carton of oat yoghurt, yoghurt=carton of yoghurt, milk=carton of milk, oat milk=carton of oat milk,
soy milk=carton of soy milk, sour milk=carton of sour milk, juice=carton of juice, red beet=beetroot,
brown cap mushroom=mushrooms, pepper=bell pepper, red grapefruit=grapefruit, mouse=computer mouse,
bin=trash can, handle=door handle, door and handle=door, cabinet door and door=door, cabinet door=cabinet,
cabinet door and handle=cabinet, refrigerator door=refrigerator, handle and refrigerator door=refrigerator,
door and refrigerator door=refrigerator, cabinet door and refrigerator door=refrigerator"""


class Row(NamedTuple):
    """One line of the hints file."""

    image: str
    label: str
    first_person: str


def parse_names(text: str) -> dict[str, str]:
    """Map each label in one of the lists above to its natural name."""
    entries = (entry.strip().partition("=") for entry in text.split(","))
    return {label: name or label for label, _, name in entries}


# Of these sets, only the listed labels are taken.
EVERYDAY = {
    "miniplaces": parse_names(PLACES),
    "imagenet_det_200": parse_names(THINGS),
    "imagenet_1_per_class": parse_names(THINGS),
}


def sample_set(name: str, blobs: dict[str, list[str]], rng: random.Random) -> list[Row]:
    """Fill a set's quota by taking photos from each of its labels in turn."""
    names = EVERYDAY.get(name) or parse_names(RENAMED)
    queues = []
    for label in sorted(blobs):
        if name in EVERYDAY and label not in names:
            continue
        first_person = "yes" if name in FIRST_PERSON_SETS else ""
        rows = [Row(f"{name}/{blob}.jpg", names.get(label, label), first_person) for blob in blobs[label]]
        rng.shuffle(rows)
        shares = 5 if label in COMMON_PLACES else 1
        queues += [rows[start::shares] for start in range(shares)]
    rng.shuffle(queues)
    return [row for turn in itertools.zip_longest(*queues) for row in turn if row][: QUOTAS[name]]


def select(listing: Path, seed: int = 0) -> list[Row]:
    """The photos to caption, in the order in which to caption them."""
    blobs: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    with listing.open(newline="", encoding="utf-8") as file:
        for record in csv.DictReader(file, delimiter="\t"):
            blobs[record["set"]][record["label"] or ""].append(record["blob"])
    rng = random.Random(seed)
    rows = [row for name in QUOTAS for row in sample_set(name, blobs[name], rng)]
    return sorted(rows, key=lambda row: rng.uniform(0, 0.4 if row.image.split("/")[0] in HEAD_CAMERA_SETS else 1))


def main() -> None:
    """Write the hints file."""
    parser = argparse.ArgumentParser(description="Choose the wearer photos to caption, and write their hints.")
    parser.add_argument("listing", type=Path, help="the wearer set's train.tsv")
    parser.add_argument("output", type=Path, help="the CSV file to write, in the folder of the photos")
    arguments = parser.parse_args()
    rows = select(arguments.listing)
    with arguments.output.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, lineterminator="\n").writerows([Row._fields, *rows])
    print(f"Wrote {len(rows)} rows to {arguments.output}")


if __name__ == "__main__":
    main()
