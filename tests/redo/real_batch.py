"""A batch for a real model, with a cap that cuts a third of its answers."""

from itertools import product
from typing import NamedTuple

import httpx2

from tests.redo.batches import FORMATS, Job

AMPLE = 80
QUESTIONS = (
    "What is {}? One sentence.",
    "Define {} in one sentence.",
    "Describe {} in one short sentence.",
    "Say in one sentence what {} is.",
    "Explain {} to a child in one sentence.",
    "Give a one-sentence definition of {}.",
)
SUBJECTS = (  # noqa: SIM905
    "gravity,a volcano,a noun,friction,an atom,erosion,a glacier,inflation,a verb,an island,"
    "a desert,a river,a magnet,a comet,a triangle,a library,a bridge,a virus,a poem,a bank,"
    "a planet,a cloud,a forest,a battery,a map,a fossil,a tide,a clock,a seed,a piano,"
    "a harbour,a lens,a bicycle,a reptile,a museum,a valley,a rainbow,an engine,a cave,a law,"
    "a lake,a star,a mammal,a circle,a novel,a wave,a farm,a ship,a cell,a tax"
).split(",")


class RealBatch(NamedTuple):
    job: Job
    uncut: dict[str, str]
    """Each id's answer under an ample cap."""
    cap: int
    passed_over: int
    """Prompts whose answer did not end under the ample cap."""


def real_batch(folder, url, size):
    """The first round's results are in, with a twentieth of them missing and one line torn."""
    ask, found, passed_over = FORMATS["openai"].request, {}, 0
    for question, subject in product(QUESTIONS, SUBJECTS):
        if len(found) == size:
            break
        line = ask("", prompt := question.format(subject), AMPLE, temperature=0)
        reply = httpx2.post(url + line["url"], json=line["body"], timeout=600).json()
        [choice] = reply["choices"]
        if choice["finish_reason"] == "stop":
            found[prompt] = choice["message"]["content"], reply["usage"]["completion_tokens"]
        else:
            passed_over += 1
    cap = sorted(tokens for _, tokens in found.values())[size * 2 // 3] - 1
    requests = [ask(f"q{n}", prompt, cap, temperature=0) for n, prompt in enumerate(found)]
    job = Job(folder, "openai", requests, url)
    job.upload(job.input)
    job.damage(missing=max(1, size // 20))
    uncut = {f"q{n}": text for n, (text, _) in enumerate(found.values())}
    return RealBatch(job, uncut, cap, passed_over)
