"""The events that a stream left out, written from the copy that followed them."""

from lastword.jsontext import Json, objects


def text_delta(text: str, place: Json) -> Json:
    keys = ("item_id", "output_index", "content_index", "sequence_number")
    where = {key: value for key, value in place.items() if key in keys}
    return {"type": "response.output_text.delta", **where, "delta": text, "logprobs": []}


def item_events(item: Json, place: Json, *, is_open: bool, open_parts: int = 0) -> list[Json]:
    """What comes before an item's `done`. The SDK's stream helper needs each part opened."""
    place = {
        "output_index": place.get("output_index"),
        "sequence_number": place.get("sequence_number"),
    }
    is_message = item.get("type") == "message"
    empty = item | {"content": []} if is_message else item
    events = [] if is_open else [{"type": "response.output_item.added", **place, "item": empty}]
    for at, part in enumerate(objects(item.get("content")) if is_message else ()):
        where = place | {"item_id": item.get("id"), "content_index": at}
        text = part.get("text")
        if at >= open_parts:
            blank = part | {"text": ""} if text else part
            events.append({"type": "response.content_part.added", **where, "part": blank})
        if text and isinstance(text, str):
            events.append(text_delta(text, where))
    return events


def item_done(item: Json, place: Json) -> Json:
    return {"type": "response.output_item.done", **place, "item": item}
