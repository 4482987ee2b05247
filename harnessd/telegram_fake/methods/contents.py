"""Reads text, captions, places and contacts, from a call's arguments or from a nested object."""

import math
from contextlib import suppress

from harnessd.telegram_fake.errors import BadRequest
from harnessd.telegram_fake.markup import Formatted, clean_string, covered_text, finish, parse
from harnessd.telegram_fake.state.objects import ApiMessage, JsonObject, present
from harnessd.telegram_fake.state.world import World
from harnessd.telegram_fake.wire.arguments import INT32_MAX, Arguments, Fields, is_on_earth

MAX_TEXT_CHARACTERS = 4096
MAX_CAPTION_CHARACTERS = 1024
LIVE_FOREVER = INT32_MAX
_LIVE_SECONDS = range(60, 86_401)
_PREVIEW_FLAGS = ("is_disabled", "prefer_small_media", "prefer_large_media", "show_above_text")
_VENUE_SOURCES = ("foursquare_id", "foursquare_type", "google_place_id", "google_place_type")


def read_markup(
    arguments: Arguments, name: str = "text", mode: str = "parse_mode", entities: str = "entities"
) -> Formatted:
    listed = None
    if entities in arguments.values:
        with suppress(BadRequest):  # the official server ignores entities that are not JSON
            listed = arguments.json(entities, entities)
    return parse(arguments.text(name), arguments.text(mode), listed)


def read_text(arguments: Arguments, name: str = "text") -> Formatted:
    if not (text := arguments.text(name)):
        raise BadRequest("message text is empty")
    if "entities" in arguments.values:
        return read_markup(arguments, name)
    return parse(text, arguments.text("parse_mode"))


def read_caption(arguments: Arguments) -> Formatted:
    return read_markup(arguments, "caption", entities="caption_entities")


def text_content(world: World, arguments: Arguments, parsed: Formatted, too_long: str) -> ApiMessage:
    final = finish(parsed, find_user=world.mentioned)
    if len(final.text) > MAX_TEXT_CHARACTERS:
        raise BadRequest(too_long)
    content = ApiMessage(final.text, final.entities or None)
    has_options = "link_preview_options" in arguments.values or "disable_web_page_preview" in arguments.values
    if has_options or final.entities:
        content.link_preview_options = link_preview(final, _preview_options(arguments) if has_options else {})
    return content


def link_preview(text: Formatted, asked: JsonObject) -> JsonObject | None:
    """A message's `link_preview_options`. Every web link is taken to have a preview."""
    url = asked.get("url") or _first_web_link(text)
    if not url:
        return None
    if not asked:
        return {"url": url}
    if asked.get("is_disabled"):
        return {"is_disabled": True}
    if "url" in asked:  # the size can be chosen only along with the URL
        return asked
    return {"url": url, "show_above_text": True} if asked.get("show_above_text") else {"url": url}


def set_caption(
    world: World,
    content: ApiMessage,
    arguments: Arguments,
    parsed: Formatted,
    too_long: str = "message caption is too long",
) -> None:
    final = finish(parsed, allow_empty=True, find_user=world.mentioned)
    if len(final.text) > MAX_CAPTION_CHARACTERS:
        raise BadRequest(too_long)
    is_visual = bool(content.photo or content.video or content.animation or content.paid_media)
    content.caption, content.caption_entities = final.text, final.entities or None
    content.show_caption_above_media = is_visual and arguments.flag("show_caption_above_media")


def read_point(arguments: Arguments, complaint: str = "invalid location specified") -> JsonObject:
    latitude, longitude = arguments.coordinate("latitude"), arguments.coordinate("longitude")
    if not is_on_earth(latitude, longitude):
        raise BadRequest(complaint)
    accuracy = math.ceil(max(0.0, min(1500.0, arguments.decimal("horizontal_accuracy"))))
    return {"latitude": latitude, "longitude": longitude} | present(horizontal_accuracy=accuracy)


def location_content(arguments: Arguments, period: int = 0) -> ApiMessage:
    """`period` is that of the live location being edited."""
    location = read_point(arguments)
    if period := arguments.integer("live_period") or period:
        heading, radius = arguments.integer("heading"), arguments.integer("proximity_alert_radius")
        if period not in _LIVE_SECONDS and period != LIVE_FOREVER:
            raise BadRequest("wrong live location period specified")
        if not 0 <= heading <= 360:
            raise BadRequest("wrong live location heading specified")
        if not 0 <= radius <= 100_000:
            raise BadRequest("wrong live location proximity alert radius specified")
        location |= present(live_period=period, heading=heading, proximity_alert_radius=radius)
    return ApiMessage(location=location)


def venue_content(arguments: Arguments) -> ApiMessage:
    location = read_point(arguments, "wrong venue location specified")
    names = {name: clean_string(arguments.text(name)) for name in ("title", "address")}
    sources = present(**{name: arguments.text(name) for name in _VENUE_SOURCES})
    return ApiMessage(location=location, venue={"location": location} | names | sources)


def contact_content(arguments: Arguments) -> ApiMessage:
    contact = {name: clean_string(arguments.required(name)) for name in ("phone_number", "first_name")}
    extras = present(last_name=clean_string(arguments.text("last_name")), vcard=arguments.text("vcard"))
    return ApiMessage(contact=contact | extras)


def _first_web_link(text: Formatted) -> str:
    for entity in text.entities:
        url = covered_text(text.text, entity) if entity.type == "url" else entity.url
        if url and (url.startswith(("https://", "http://")) or "://" not in url):
            return url
    return ""


def _preview_options(arguments: Arguments) -> JsonObject:
    if not arguments.has("link_preview_options"):
        return present(is_disabled=arguments.flag("disable_web_page_preview"))
    value = arguments.json("link_preview_options", "link preview options")
    options = Fields(value, "Object expected as link preview options")
    return present(url=options.text("url"), **{name: options.flag(name) for name in _PREVIEW_FLAGS})
