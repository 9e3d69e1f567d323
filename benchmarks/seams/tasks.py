"""The prompts of the seam benchmark, and the judge of their answers.

The seams' rules and wordings were tuned on the `TUNING` sets alone.
"""
# ruff: noqa: E501

import re
from typing import NamedTuple


class Task(NamedTuple):
    kind: str
    prompt: str
    answer: str | None = None
    """The one right answer, if there is one."""

    @property
    def longest(self):
        """The most tokens in a reply. An open answer is read only until it has crossed the seam."""
        return 110 if self.answer else 100

    @property
    def temperature(self):
        return 0.3 if self.answer else 0.7

    def is_answered_by(self, text):
        case = str.lower if self.kind == "list" else str  # An item may be given a capital.
        given, right = _content(case(text)), _content(case(self.answer))
        if self.kind == "csv" and right[0].islower():  # A header may be left out.
            given, right = given[given[:1] == right[:1] :], right[1:]
        return text.count("```") % 2 == 0 and given == right


def _content(text):
    """An answer's lines, less a line that introduces them, fences, padding and outer quotes."""
    text = re.sub(r"\A\s*(?i:here|sure|the|以下)[^\n]*[:：]\n", "", text).strip().strip('"')
    lines = [line.rstrip() for line in text.splitlines() if not re.fullmatch(r"```\w*\s*", line)]
    return [
        re.sub(r" *([|,]) *", r"\1", line.strip("| ") if "|" in line else line)
        for line in lines
        if not re.fullmatch(r"[-|: ]*", line)
    ]


def _numbered(items):
    items = items.split(", ")
    return Task(
        "list",
        f"Write these as a numbered list, and nothing else: {', '.join(items)}",
        "\n".join(f"{number}. {item}" for number, item in enumerate(items, 1)),
    )


def _bulleted(items):
    return Task(
        "list",
        f'Put each on its own line after "- ", and say nothing else: {items}',
        "\n".join(f"- {item}" for item in items.split(", ")),
    )


def _copied(passage, kind="prose"):
    return Task(kind, f"Repeat this text exactly, and say nothing else:\n\n{passage}", passage)


def _capitals(passage):
    return Task(
        "prose", f"Rewrite in capital letters, and say nothing else:\n\n{passage}", passage.upper()
    )


def _csv(rows):
    rows = rows.replace("/", "\n")
    prompt = f"Replace each semicolon with a comma. Give only the CSV.\n\n{rows}"
    return Task("csv", prompt, rows.replace(";", ","))


def _table(rows):
    rows = rows.split("/")
    return Task(
        "table",
        "Turn this CSV into a Markdown table. Give only the table.\n\n" + "\n".join(rows),
        "\n".join(f"| {row.replace(',', ' | ')} |" for row in rows),
    )


def _uncommented(code):
    prompt = f"Remove the comment. Give only the code.\n\n```python\n{code}\n```"
    return Task("code", prompt, re.sub(r" +# .*", "", code))


def _chinese(passage):
    return Task(
        "chinese", f"Repeat this Chinese text exactly, and say nothing else:\n\n{passage}", passage
    )


TUNING = (
    _numbered(
        "cracked shelves, wet matches, spare fuses, copper kettle, tarpaulin, lamp oil, rope ladder"
    ),
    _copied(
        "The ferry leaves at dawn. Passengers with bicycles must board first, and stow them "
        "astern. Refreshments are unavailable until the harbour is cleared."
    ),
    _capitals(
        "The cracked shelves were replaced. Nobody noticed the missing lantern until Friday."
    ),
    _csv("Olek;51;Gdansk/Aiko;39;Sendai/Pilar;27;Oviedo/Femi;44;Ibadan"),
    _table("part,stock/washer,310/grommet,75/sprocket,12/flange,148"),
    _uncommented(
        "def spread(xs):\n    low = min(xs)  # least\n    high = max(xs)\n    return (high - low) / len(xs)",
    ),
)

HELD_OUT = (
    _numbered(
        "smoked paprika, buckwheat flour, pickled walnuts, dried apricots, rosewater, pearl barley, tamarind paste, cloves"
    ),
    _numbered(
        "unlock the gate, feed the alpacas, sweep the hayloft, refill the troughs, mend the fence, count the hens"
    ),
    _bulleted(
        "harpsichord, bass clarinet, glockenspiel, tenor trombone, mandolin, piccolo, kettledrums, oboe"
    ),
    _bulleted(
        "Reykjavik 14, Ljubljana 230, Valparaiso 87, Kathmandu 1905, Windhoek 66, Tbilisi 412"
    ),
    _copied(
        "The orchard was replanted in 1987. Its oldest trees survived the frost, although their "
        "grafts did not. Beekeepers now rent the southern terraces every spring."
    ),
    _copied(
        "Switch off the compressor before loosening any coupling. Wait until the gauge reads zero. "
        "Then unscrew the filter housing (the blue one) and rinse it thoroughly."
    ),
    _copied(
        "Marisol counted the takings twice. Forty pounds were missing, and the storeroom was "
        "unlocked. She telephoned her brother, who pretended to be asleep."
    ),
    _capitals(
        "Visitors must wear helmets underground. Photography is forbidden beyond the second gallery."
    ),
    _csv("sku;colour;qty/A135;maroon;40/B142;olive;7/C149;turquoise;125/D156;ochre;18"),
    _csv("Douro;Portugal;897/Tisza;Hungary;966/Vistula;Poland;1047/Garonne;France;529"),
    _csv("Monday;3.5;11.2/Tuesday;4.1;12.8/Wednesday;0.6;9.4/Thursday;2.7;10.3"),
    _csv(
        "pet;kind;owner/Biscuit;terrier;Ingrid/Mango;parakeet;Tobias/Pebble;tortoise;Anouk/Juniper;ferret;Kwame"
    ),
    _table("tree,height/larch,35/hornbeam,22/rowan,15/sycamore,30"),
    _table("room,guest/101,Okafor/102,Lindqvist/205,Marchetti"),
    _table("dish,price/gazpacho,6.50/moussaka,12.75/baklava,4.20"),
    _table("ship,port,crew/Albatross,Bergen,14/Halcyon,Trieste,9/Petrel,Hobart,21"),
    _uncommented(
        "def add_even(numbers):\n    acc = 0  # sum\n    for n in numbers:\n        if n % 2 == 0:\n            acc += n\n    return acc",
    ),
    _uncommented(
        "def first_words(path):\n    with open(path) as fh:\n        lines = fh.readlines()  # all\n    return [line.split()[0] for line in lines]",
    ),
    _uncommented(
        "class Ctr:\n    def __init__(self):\n        self.count = 0  # start\n\n    def bump(self, step=1):\n        self.count += step",
    ),
    _uncommented(
        'cfg = load("app.toml")  # read\nhost = cfg.get("host", "localhost")\nport = int(cfg.get("port", 8080))\nconnect(host, port)',
    ),
    _chinese("今天早上下了大雨。我们没有去公园，在家里看书。下午天气好了。"),
    _chinese("图书馆九点开门。请不要大声说话，也不要带食物进去。"),
    _chinese("小王每天坐火车上班。他喜欢在路上听音乐，有时也写日记。"),
    _chinese("这条河从山里流出来。河水很清，两边有很多老房子。"),
    _copied(
        "| tree | height |\n|---|---|\n| larch | 35 |\n| hornbeam | 22 |\n| rowan | 15 |", "table"
    ),
    _copied(
        "def clamp(value, low, high):\n    if value < low:\n        return low\n    return min(value, high)",
        "code",
    ),
)


def _open(*prompts):
    return tuple(Task("open", prompt) for prompt in prompts)


OPEN_TUNING = _open(
    "In three sentences, why is the sea salty?",
    "Write a three-sentence story about a lost kite.",
    "Give four short tips for sleeping well, as a numbered list.",
    "Describe a desert at night in three sentences.",
    "Write a two-sentence note to thank a teacher.",
    "In three sentences, what does a compiler do?",
    "In three sentences, how does a refrigerator work?",
    "Write a three-sentence story about a girl who finds a map.",
    "Give four short tips for saving water, as a numbered list.",
    "Describe the life of Charles Darwin in three sentences.",
    "Invite a neighbour to a garden party, in three sentences.",
    "In three sentences, how does a process differ from a thread?",
    "Write a short Python function that counts the words in a file. Give only the code.",
    "Summarise Hamlet in three sentences.",
)

OPEN_HELD_OUT = _open(
    "Explain how a refrigerator works, in two paragraphs.",
    "List eight ways to save water at home, with a sentence on each.",
    "Write a Python function that counts the words in a file, with tests.",
    "Write a short story about a girl who finds a map.",
    "Make a Markdown table of eight chemical elements with their symbol and atomic number.",
    "Write a letter to a neighbour, inviting him in detail to a garden party.",
    "What is the difference between a process and a thread? Answer in detail.",
    "Describe the life of Charles Darwin.",
    "Give step-by-step instructions for planting a tree.",
    "Write a C function that does a binary search, and explain it.",
    "Why do prices rise when a central bank prints money? Explain in detail.",
    "Summarise the plot of Hamlet.",
)
