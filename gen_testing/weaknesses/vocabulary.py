"""Plain words for what photos show: scenes, objects, viewpoints and styles."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

OWN = "own"  # the topic of the user's words that the vocabulary lacks


class Term(NamedTuple):
    """A word, with the sentence that is compared with photos, and phrases for the report.

    The phrases follow a plural, as in "photos that are not under water".
    """

    word: str
    text: str
    present: str
    absent: str
    topic: str
    is_own: bool = False  # the user asked for it


# What stands before a bar is left out where the word stands alone.
_PLACES = """
    under water, on ice, in the snow, on a beach, at sea, on a lake, at a river,
    at a waterfall, at a swimming pool, on a boat, in a harbour, in a desert, in a forest,
    in a jungle, in a swamp, in the mountains, on a cliff, in a cave, in a canyon,
    in a meadow, on farmland, in an orchard, in a greenhouse, in a barn, in a garden,
    in a park, in a backyard, in a playground, in a zoo, in a cage, in an aquarium,
    in the air, in space, in a city, in a village, on a street, on a highway,
    on a country road, on a dirt road, at a crossroads, on a pavement, in a car park,
    in a tunnel, on a bridge, on a railway, at an airport, in a vehicle, on a roof,
    on a building site, in a quarry, in a scrapyard, in a factory, in a workshop, in a garage,
    in a warehouse, in a server room, in a laboratory, in a hospital, in an operating room,
    in a shop, in a supermarket, at a market, in a restaurant, in an office, in a classroom,
    in a library, in a museum, in a church, in a corridor, in a basement, in a kitchen,
    in a living room, in a bedroom, in a bathroom, in a photo studio, on a stage, at a party,
    in a stadium, in a gym, in a sports hall, on a sports field, on a running track,
    on a race track, on a tennis court, on a golf course, on a ski slope
"""
_SUPPORTS = """
    on a table, on a desk, on a shelf, on the floor, on a carpet, on a bed, on a sofa,
    on a chair, on a plate, on a tray, on a conveyor belt, on a pallet, on a workbench,
    on a hanger, on a mannequin, on a wall, in a box, in a bag, in a basket, in a bowl,
    in a bin, in someone's hand, behind glass, behind a fence
"""
_SURROUNDINGS = """
    snow, ice, water, waves, puddles, sand, mud, soil, gravel, rocks, grass, moss, hay, trees,
    bushes, leaves, flowers, crops, blue sky, clouds, smoke, fire, dust, asphalt,
    concrete, bricks, tiles, wood, metal, plastic, fabric, leather, paper, cardboard, buildings,
    houses, windows, doors, stairs, curtains, furniture, road markings, traffic, power lines
"""
_OBJECTS = """
    people, children, old people, a |crowd, faces, hands, feet, skin, hair, uniforms, helmets, hats,
    glasses, face masks, gloves, winter clothes, swimwear, safety vests, animals, dogs, cats,
    horses, cattle, birds, fish, insects, cars, trucks, buses, bicycles, motorcycles, tractors,
    trains, aircraft, boats, machines, tools, pipes, cables, ropes, nets, poles, ladders,
    scaffolding, circuit boards, computers, screens, phones, medical equipment, sports equipment,
    a |ball, toys, books, bottles, cups, food, fruit, packaging, rubbish, flags, signs, lamps,
    mirrors, umbrellas, tents, a |ruler
"""
_MARKS = """
    text, handwriting, numbers, logos, a |watermark, a |timestamp, barcodes, stickers, arrows,
    a |black border, stripes, spots, a |grid pattern, rust, cracks, scratches, stains, dirt, mould,
    holes, wrinkles, water drops, reflections, shadows, glare
"""
_BACKGROUNDS = """
    a |white background, a |black background, a |grey background, a |green background,
    a |blue background, a |red background, a |cluttered background, a |blurred background
"""
_VIEWS = """
    from above, from below, from the side, from behind, from the front, from far away,
    from close up, from a drone, through a window, with a fisheye lens
"""
_LIGHT = """
    indoors, outdoors, at |night, at |sunset, in |daylight, in |bright sunlight, in |dim light,
    in |artificial light, in |coloured light, against the light, with a |flash, in the |rain,
    in |fog, in |cloudy weather, in |winter, in |autumn
"""
_CAMERAS = """
    a |webcam, a |security camera, a |dashcam, a |phone camera, an |action camera,
    a |trail camera, a |thermal camera, an |infrared camera, a |microscope, an |endoscope,
    a |satellite
"""
_LOOKS = """
    blurred, grainy, pixelated, overexposed, underexposed, faded, in greyscale, sepia
"""
_STYLES = """
    a |drawing, a |pencil sketch, a |painting, a |cartoon, a |clip art image, an |icon,
    a |3D rendering, a |video game image, a |diagram, a |chart, a |map, a |poster,
    an |advertisement, a |screenshot, a |scanned document, a |collage, a |silhouette, a |sculpture,
    a |tattoo, an |origami figure, a |product photo, a |stock photo,
    a |selfie, a |portrait, a |group photo, a |vintage photo, a |television picture, an |X-ray,
    an |ultrasound image, an |MRI scan, a |CT scan
"""


def list_terms(own_words: Iterable[str] = ()) -> list[Term]:
    """Return the user's words, then those of the vocabulary. No word occurs twice."""
    built_in = {term.word.casefold(): term for term in _list_built_in()}
    terms: dict[str, Term] = {}
    for phrase in own_words:
        word = " ".join(phrase.split())
        if word:
            term = built_in.get(word.casefold()) or _make_own(word)
            terms.setdefault(word.casefold(), term._replace(is_own=True))
    for key, term in built_in.items():
        terms.setdefault(key, term)
    return list(terms.values())


def _make_own(word: str) -> Term:
    text = f"a photo of {word.rstrip('.')}."
    return Term(word, text, f'match "{word}"', f'do not match "{word}"', OWN)


def _list_built_in() -> Iterator[Term]:
    for _, phrase in _split(_PLACES):
        yield _make_state(phrase, f"a photo taken {phrase}.", phrase, "place")
    for _, phrase in _split(_SUPPORTS):
        yield Term(
            phrase,
            f"a photo of something {phrase}.",
            f"show something {phrase}",
            f"show nothing {phrase}",
            "support",
        )
    for topic, words in (("surroundings", _SURROUNDINGS), ("object", _OBJECTS), ("mark", _MARKS)):
        for word, phrase in _split(words):
            yield Term(word, f"a photo with {phrase}.", f"show {phrase}", f"show no {word}", topic)
    for word, phrase in _split(_BACKGROUNDS):
        text = f"a photo with {phrase}."
        yield Term(word, text, f"have {phrase}", f"have no {word}", "background")
    for topic, words in (("view", _VIEWS), ("light", _LIGHT)):
        for word, phrase in _split(words):
            yield _make_state(word, f"a photo taken {phrase}.", f"taken {phrase}", topic)
    for word, phrase in _split(_CAMERAS):
        text = f"an image from {phrase}."
        yield Term(
            word, text, f"seem to be from {phrase}", f"seem not to be from {phrase}", "style"
        )
    for word, _ in _split(_LOOKS):
        yield _make_state(word, f"a photo that is {word}.", word, "look")
    for word, phrase in _split(_STYLES):
        yield Term(word, f"{phrase}.", f"look like {phrase}", f"do not look like {phrase}", "style")


def _make_state(word: str, text: str, phrase: str, topic: str) -> Term:
    return Term(word, text, f"are {phrase}", f"are not {phrase}", topic)


def _split(words: str) -> Iterator[tuple[str, str]]:
    """Yield each entry of a list as its bare word, and as a whole."""
    for entry in words.split(","):
        yield entry.strip().rpartition("|")[2], entry.strip().replace("|", "")
