"""A batch for a real model, whose answers are short."""

from itertools import product

from tests.redo.batches import FORMATS, Job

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


def real_batch(folder, url, size, cap):
    """The first round's results are in, with a twentieth of them missing and one line torn."""
    prompts = (question.format(subject) for question, subject in product(QUESTIONS, SUBJECTS))
    ask = FORMATS["openai"].request
    requests = [ask(f"q{n}", next(prompts), cap, temperature=0) for n in range(size)]
    job = Job(folder, "openai", requests, url)
    job.upload(job.input)
    job.damage(missing=max(1, size // 20))
    return job
