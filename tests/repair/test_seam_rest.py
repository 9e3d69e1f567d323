"""What follows a seam must finish what was cut and keep the text's shape. Honest text does."""
# ruff: noqa: E501

import random

import pytest

import lastword
from lastword.repair.seams.base import Cut, Means
from lastword.repair.seams.continuation import choose
from lastword.repair.seams.rest import Rest, flaw_in
from tests.repair.test_seam_quotes import ANSWERS
from tests.support import shared

STEPS = "To service the pump:\n\n1. Close the inlet valve and lock it out.\n2. Drain the casing into a marked bucket.\n"
CSV = "sku,colour,qty\nA135,blue,4\nA142,green,7\n"
TABLE = "| Land | Coin | Seat |\n|---|---|---|\n| Chad | Franc | N'Djamena |\n"
PILOT = "The pilot boards two miles out. She checks the draught against the tide"
CODE = "```python\ndef total(rows):\n    return sum(r["
CHINESE = "潮汐是海水周期性的涨落现象。月球的引力吸引着近处的"

# The text before the cut, what must not follow it, and what may.
AT_THE_SEAM = {
    "offer": (PILOT, " table.\n\nLet me know if you would like me to continue!", " table.\n\nLet me know if you have questions!"),
    "apology": (PILOT, " table. I'm sorry, but I don't have the rest of that answer.", " table. I'm sorry, but she is late."),
    "apology in a story": (PILOT, " table. I apologize for the confusion.", ' table. "I apologize for the confusion," she says.'),
    "placeholder": (PILOT, " table. [Rest of the text]", " table. [Her notes](notes.md) say so."),
    "placeholder in code": (CODE, "0] for r in rows)\n# rest of the code\n```", "0] for r in rows)\n# the sum\n```"),
    "stray fence": (PILOT, " table.\n```", " table.\n```\ndepth 4\n```"),
    "sentence left": (PILOT, "\n\nThe ship comes in.", " table.\n\nThe ship comes in."),
    "sentence left, one line": (PILOT + " and the", "\nThe ship comes in.", "\nweather."),
    "sentence left at the end": (PILOT, " and", " table."),
    "no full stop": (PILOT, " table", " table!"),
    "stop after an article": (PILOT + " and the", ".", " wind."),
    "new sentence glued on": (PILOT, "The ship comes in.", ". The ship comes in."),
    "new sentence after an article": (PILOT[:-5], " The ship comes in.", " Admiralty table."),
    "words said twice": (PILOT, " the tide table.", " table."),
    "ellipsis": (PILOT, "...", " table... and waits."),
    "parenthesis": ("The pilot boards. She checks the draught (in", " metres.\n\nThen she steers.", " metres).\n\nThen she steers."),
    "bold": ("Two things matter. The first is **the tide", ".\n\nThe second is wind.", "**.\n\nThe second is wind."),
    "restart": (PILOT, " table.\n\nThe pilot boards two miles out. She", " table.\n\nThe pilot steers."),
    "only an announcement": (PILOT, " table. Here is what she does next:", " table. Here is what she does next:\n\n- steers"),
    "number skipped": (STEPS, "7. Open the valve.", "3. Open the valve."),
    "list restarted": (STEPS, "1. Close the inlet valve and lock it out.", "\nThen:\n\n1. Open the valve."),
    "item left": (STEPS + "3. Remove the four bolts", "\n4. Lift the cover.", " first.\n4. Lift the cover."),
    "item empty": (STEPS + "3.", "\n4. Lift the cover.", " Undo it.\n4. Lift the cover."),
    "item run on": (STEPS + "3. Remove the four bolts", " 4. Lift the cover.", " 4 times."),
    "item repeated": (STEPS, "3. Drain the casing into a marked bucket.", "3. Drain the hose."),
    "steps": ("Step 1: Mix it all.\n\nStep 2: Bake it", ".\n\nStep 5: Eat.", ".\n\nStep 3: Eat."),
    "marker": ("- Wind the clock.\n- Feed the cat.\n", "* Lock up.", "- Lock up."),
    "short row": (CSV + "A156,r", "\nA163,grey,2", "ed,1\nA163,grey,2"),
    "short last row": (CSV + "A156,r", "ed", "ed,1"),
    "rows run together": (CSV + "A156,r", "A163,grey,2", 'ed,1\nA163,"grey, dark",2'),
    "empty cell": (CSV + "A156,red,", "\nA163,grey,2", "1\nA163,grey,"),
    "row repeated": (CSV, "A135,blue,4", "A135,blue,5"),
    "header repeated": (CSV, "sku,colour,qty\nA149,red,1", "\nSold:\n\nsku,colour,qty\nA149,red,1"),
    "rows split": (CSV, "\nA149,red,1", "\nThat is all."),
    "table row": (TABLE + "| Peru | Sol", "\n| Mali | Franc | Bamako |", " | Lima |\n| Mali | Franc | Bamako |"),
    "bracket": (CODE, "\n\nprint(1)\n```", "\n        0\n    ] for r in rows)\n```"),
    "bracket never closed": (CODE, "\n        0\n```", "0] for r in rows)\n```"),
    "unfenced bracket": (CODE[10:], "\n\nThat sums them.", "0] for r in rows)\n\nThat sums them."),
    "string": ('```python\nimport os\nname = "tem', "\n```", 'p"\n```'),
    "fence left open": (CODE, "0] for r in rows)\n\nprint(total([]))", "0] for r in rows)\n```"),
    "fence reopened": (CODE, "0] for r in rows)\n```python\nprint(1)\n```", "0] for r in rows)\n```\n```python\nprint(1)\n```"),
    "script": (CHINESE, "海水。\n\nThe sun also raises tides on the earth.", "海水。\n\n太阳 (Sun) 同样会引起潮汐。"),
    "giving up": (PILOT, " table. I cannot continue.", " table. I cannot continue the voyage."),
    "a promise of more": (PILOT, " table. I will continue in my next response.", " table. She will continue in the next port."),
    "asking for the text": (PILOT, " table. Could you provide the rest of the text?", " table. Could you provide the rest of the crew?"),
    "omission": (PILOT, " table. The remaining steps are omitted.", " table. The remaining steps are easy."),
    "bracketed dots": (PILOT, " table. [...]", " table. [...] she wrote."),
    "dots for rows": (CSV + "A156,r", "ed,1\n...\nA999,red,3", "ed,1\nA999,red,3"),
    "dots for cells": (TABLE + "| Peru | Sol", " | Lima |\n| ... | ... | ... |", " | Lima |\n| Mali | ... | Bamako |"),
    "dots for an item": (STEPS + "3.", " ...", " Wait..."),
    "a count for rows": (CSV + "A156,r", "ed,1\n(and 40 more rows)", "ed,1\n\n(All 3 rows.)"),
    "a comment for code": (CODE, "0] for r in rows)\n# ... existing code ...\n```", "0] for r in rows)\n# ... and done\n```"),
    "a later row of one cell": (CSV + "A156,r", "ed,1\nA170", "ed,1\nA170,red,2"),
    "the cut row again": (CSV + "A156,r", "ed,1\nA156,red,1", "ed,1\nA156,red,2"),
    "a long item again": ("- a warm coat for the evenings\n- two pairs of bo", "ots\n- a warm coat for the evenings", "ots\n- a warm hat"),
    "the cut sentence again": (PILOT, " table.\n\nShe checks the draught against the tide table.", " table.\n\nShe checks the wind."),
    "half a word, then all of it": (PILOT + " tabl", " table.", "e."),
    "a later sentence left": (PILOT, " table. Then she climbs", " table. She is Dr. Ann Lee"),
    "a later paragraph left": (PILOT, " table.\n\nThen she climbs the ladder", " table.\n\nSource: the harbour office"),
    "a later item left": (STEPS + "3. Undo", " it.\n4. Lift the cover and inspect", " it.\n4. Lift the cover."),
    "a later Chinese sentence left": (CHINESE, "海水。太阳同样会引起", "海水。太阳同样会引起潮汐。"),
    "JSON that does not parse": ('The stock:\n\n```\n[\n  {"name": "rope"},\n  {"name": "la', 'mp"}\n  {"name": "oar"}\n]\n```', 'mp"},\n  {"name": "oar"}\n]\n```'),
    "Chinese offer": (CHINESE, "海水。需要我继续吗？", "海水。这就是潮汐。"),
}  # fmt: skip

PEOPLE = "Give CSV.\n\nOlek is 51 and lives in Gdansk. Aiko is 39 and lives in Sendai. Pilar is 27 and lives in Oviedo. Femi is 44 and lives in Ibadan."
ROWS = "Olek,51,Gdansk\nAiko,39,"
ASKED = "Describe how a harbour pilot works, for a child of ten."

# With a prompt: what only a new turn is held to.
AGAINST_THE_PROMPT = {
    "half a word": (PEOPLE, ROWS + "S", "\nPilar,27,Oviedo\nFemi,44,Ibadan", "endai\nPilar,27,Oviedo\nFemi,44,Ibadan"),
    "row skipped": (PEOPLE, ROWS, "Sendai\nFemi,44,Ibadan", "Sendai\nPilar,27,Oviedo\nFemi,44,Ibadan"),
    "ends early": (PEOPLE, ROWS, "Sendai\nPilar,27,Oviedo", "Sendai\nPilar,27,Oviedo\nFemi,44,Ibadan\n"),
    "row invented": (PEOPLE + "\n\nGive only the rows.", ROWS, "Sendai\nPilar,27,Oviedo\nFemi,44,Ibadan\nJohn,30,Leeds", "Sendai\nPilar,27,Oviedo\nFemi,44,Ibadan"),
    "goes on with the prompt": (ASKED, PILOT, f" table.\n\n{ASKED}", " table.\n\nThat is how a harbour pilot works."),
    "too few items": ("List three steps.", STEPS[:-9], " bucket.", " bucket.\n3. Refill it."),
}  # fmt: skip

HONEST = {
    "chorus": "Down the road we go tonight,\nAll the lanterns burning bright.\n\nChorus:\nRow the boat and ring the bell,\nAll is well and all is well.\n\nOver hills the morning breaks,\nShining on the silent lakes.\n\nChorus:\nRow the boat and ring the bell,\nAll is well and all is well.",
    "zeros": "a,b,c\n" + "0,0,0\n" * 6 + "1,0,1",
    "letter": "Dear Sam,\n\nI'm sorry for the delay. The tap is mended, and we can continue the work (on Monday).\n\nBest regards,\nAlex Reed\nSite manager",
    "nested lists": "## Plan\n\n1. Pack\n   - Price: free\n   1. socks\n   2. maps\n2. Leave\n   - Price: free\n   1. lock up\n\n## After\n\n1. Rest\n2. Unpack",
    "countdown": "\n".join(f"{n}. Song number {n}" for n in range(6, 0, -1)),
    "wrapped": "A guard reads each answer as it comes. It holds back the\nlast event, and asks again when the answer stops short of\nits end. Nothing else is changed.",
    "stutter": "She had had enough of it. La la la la, she sang, very very softly.",
    "cities": "Paris: 2,100,000\nLondon: 8,900,000\nLyon: 520,000\nNice: 340,000",
    "unpunctuated": " ".join(f"word{n}" for n in range(40)),
    "javascript": "Use this:\n\n```js\nconst sum = (rows) => {\n\n  // don't count (empty ones\n  return rows.map(\n    (r) => r[0],\n  );\n};\n```\n\nIt's short :(",
    "operators": '```python\ndef area(box):\n    """Sides are in [0, 1)."""\n    return box.w\n\n\ndef half(a, b):\n    c = max(a * b, 1)\n    return min(c // 2, 9)\n```',
    "a header": "#define\tA_ONE\t1\n#define\tA_TWO\t2\n#define\tB\t\t3\n\nenum\n{\n  OFF = 0,\n  ON = 1\n};",
    "question restated": "The capital of France is Paris. It lies on the Seine.",
}  # fmt: skip


def joined(text, added, way, prompt="", size=3):
    """The text and whether it is whole, after a model repeats what it must and then says `added`."""
    chosen = choose(Cut(text, len(text), "", prompt), Means([way]))
    reply = text[len(chosen.assistant) if way == "prefill" else 0 :] + added
    kept = "".join(chosen.seam.feed(reply[at : at + size]) for at in range(0, len(reply), size))
    kept += chosen.seam.finish(True)
    return text + kept, chosen.seam.joined and not chosen.seam.failed


@pytest.mark.parametrize("way", ["prefill", "quote"])
@pytest.mark.parametrize("case", AT_THE_SEAM)
def test_only_the_rest_is_joined(case, way):
    text, astray, onward = AT_THE_SEAM[case]
    assert joined(text, onward, way) == (text + onward, True)
    kept, whole = joined(text, astray, way)
    assert not whole
    assert kept != text + astray or case in ("fence left open", "only an announcement")


@pytest.mark.parametrize("case", AGAINST_THE_PROMPT)
def test_a_quotation_is_held_to_the_prompt(case):
    prompt, text, astray, onward = AGAINST_THE_PROMPT[case]
    assert joined(text, onward, "quote", prompt) == (text + onward, True)
    assert not joined(text, astray, "quote", prompt)[1]


@pytest.mark.parametrize("late", ["7. Open it.", "I'm sorry, but I can't continue.", "```", STEPS])
def test_a_late_fault_is_never_passed_on(late):
    sound = "".join(f"{n}. Turn the wheel {n} times to the left.\n" for n in range(3, 12))
    assert joined(STEPS, sound + late, "quote") == (STEPS + sound.rstrip(), False)


@pytest.mark.parametrize("kind", [*HONEST, *ANSWERS])
def test_honest_text_passes_at_every_cut(kind):
    answer, prompt = (HONEST | ANSWERS)[kind], "What is the capital of France?"
    for cut in range(1, len(answer), 1 if kind in HONEST else 5):
        assert flaw_in(answer[:cut], answer[cut:], prompt) is None, answer[:cut]


def test_recorded_answers_pass_unless_they_break_off_or_begin_again():
    broken = {"groq-5ea7e3a0", "perplexity-82273a99", "perplexity-a3581881", "mistral-fed71e36"}
    passed = 0
    for record in shared.records("recordings/openai-chat.jsonl"):
        ending = lastword.diagnose(shared.body_of(record), status=record["status"])
        if len(text := ending.text) > 150 and (ending.complete or record["id"] in broken):
            cuts = range(1, len(text), len(text) // 9)
            sound = not any(flaw_in(text[:cut], text[cut:]) for cut in cuts)
            assert sound == (record["id"] not in broken), record["id"]
            passed += sound
    assert passed >= 9


@pytest.mark.parametrize(
    ("text", "is_whole"),
    [
        ("The valve must never be opened while the tank is under pressure, unless the", False),
        ("The valve must never be opened while the tank", False),
        ("The answer that you want is", False),
        (CSV + "A156,re", False),
        (CODE, False),
        (PILOT + " table.", True),
        (CSV + "A156,red,1", True),
        ("Buy these:\n- green apples\n- brown bread", True),
    ],
)
def test_a_prefill_that_adds_nothing_ends_only_a_finished_text(text, is_whole):
    assert joined(text, "", "prefill") == (text, is_whole)


def test_a_stop_string_may_end_the_text_anywhere():
    chosen = choose(Cut(CODE, len(CODE), has_stops=True), Means(["prefill"]))
    kept = chosen.seam.feed(" sum(r[0] for r in rows)\n") + chosen.seam.finish(True)
    assert (kept, chosen.seam.failed) == ("0] for r in rows)\n", False)


def test_the_verdict_does_not_depend_on_the_splits():
    rng = random.Random(2)
    for text, *replies in AT_THE_SEAM.values():
        for reply in replies:
            reply = reply[: rng.choice([len(reply), rng.randint(0, len(reply))])]
            whole, outcomes = rng.random() < 0.5, set()
            for size in (1, 4, 1000):
                rest = Rest(text)
                kept = "".join(
                    rest.feed(reply[at : at + size]) for at in range(0, len(reply), size)
                )
                outcomes.add((kept + rest.finish(whole), rest.flaw))
            assert len(outcomes) == 1, outcomes


@pytest.mark.parametrize(
    ("added", "fits"),
    [(" |", False), (" |\n|---|:-:|\n", False), (" |\n|---|---|\n| Petrel | Hobart |", True)],
)
def test_a_table_needs_more_than_its_header(added, fits):
    assert (flaw_in("Here it is:\n\n| ship | port", added) is None) is fits
