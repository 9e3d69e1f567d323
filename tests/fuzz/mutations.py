"""Changes that keep JSON valid, which flipping bytes seldom does."""

import json
import re

ODD_VALUES = [None, True, 0, -1, 1.5, 10**30, "", "x", "\ud83d", [], [None], [{}], {}, {"a": 1}]
_OBJECT = re.compile(rb"\{.*\}")


def with_odd_value(data, rng):
    """One value in one of the lines' JSON objects is dropped, or replaced by another type's."""
    found = list(_OBJECT.finditer(data))
    if not found:
        return data
    place = rng.choice(found)
    try:
        value = json.loads(place[0])
    except (ValueError, RecursionError):
        return data
    holder, key = value, None
    while keys := list(holder) if isinstance(holder, dict) else range(len(holder)):
        key = rng.choice(keys)
        if not (holder[key] and isinstance(holder[key], dict | list)) or rng.random() < 0.25:
            holder[key] = rng.choice(ODD_VALUES)
            if rng.random() < 0.2:
                del holder[key]
            break
        holder = holder[key]
    return data[: place.start()] + json.dumps(value).encode() + data[place.end() :]


def mutated(data, rng):
    for _ in range(rng.randint(1, 3)):
        start, end = sorted(rng.randint(0, len(data)) for _ in range(2))
        match rng.randrange(6):
            case 0:
                data = data[:start] + data[end:]
            case 1:
                data = data[:end] + data[start:]
            case 2:
                data = data[:start] + rng.randbytes(1) + data[start + 1 :]
            case _:
                data = with_odd_value(data, rng)
    return data
