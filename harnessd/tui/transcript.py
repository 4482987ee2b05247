"""The scrolling list of entries. It draws from the end backwards, and only as far as someone has scrolled."""

from collections.abc import Sequence

from rich.cells import cell_len
from rich.style import Style
from rich.text import Text
from textual.geometry import Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.selection import Selection
from textual.strip import Strip

from harnessd.frontend.frames import HISTORY, Json
from harnessd.tui.drawing import DARK, LIGHT, Canvas, EntryView

_ENTRIES_PAST_HISTORY = 800
_PAGES_AHEAD = 2


class Transcript(ScrollView, can_focus=False):
    ALLOW_SELECT = True

    class WantsMore(Message):
        """The reader is near the first entry, and `history` has grown."""

    def __init__(self) -> None:
        super().__init__()
        self.history = HISTORY
        self._views: dict[int, EntryView] = {}
        self._canvas = Canvas(0, DARK)
        self._lines: list[Strip] = []
        self._first_drawn: int | None = None  # an entry's id
        self._starts: dict[int, int] = {}  # the id of the entry that begins on a line
        self._seen: set[int] = set()  # entries whose beginning has been on the screen
        self._is_drawing = False
        self.is_following = True

    @property
    def entries(self) -> list[Json]:
        return [view.entry for view in self._views.values()]

    def show(self, entries: Sequence[Json], *, replace: bool) -> None:
        """With `replace`, these are all that there are."""
        views = {} if replace else self._views
        for entry in entries:
            if entry["state"] == "withdrawn":
                views.pop(entry["id"], None)
            else:
                views[entry["id"]] = self._views.get(entry["id"]) or EntryView(entry)
                views[entry["id"]].update(entry)
        self._views = dict(sorted(views.items())[-self.history - _ENTRIES_PAST_HISTORY :])
        self._draw()

    def show_picture(self, entry_id: int, picture: list[Strip]) -> None:
        if view := self._views.get(entry_id):
            view.show_picture(picture)
            self._draw()

    def on_mount(self) -> None:
        self.app.theme_changed_signal.subscribe(self, lambda _: self._draw())

    def on_resize(self) -> None:
        self._draw()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if self._is_drawing:
            return
        self.is_following = new_value >= self.max_scroll_y
        if new_value < min(old_value, self.size.height):
            self.call_later(self._draw)

    def to_end(self) -> None:
        self.is_following = True
        self._draw()

    def bring_into_view(self, entry_id: int) -> bool:
        """Scrolls to an entry whose beginning the reader has not been shown. False if they have."""
        if entry_id in self._seen:
            return False
        self.is_following = False
        self._first_drawn = min(entry_id, self._first_drawn or entry_id)
        self._draw()
        if (line := next((y for y, each in self._starts.items() if each == entry_id), None)) is not None:
            self.scroll_to(y=line, animate=False, immediate=True, force=True)
        self.is_following = self.scroll_y >= self.max_scroll_y
        return True

    def _draw(self) -> None:
        width, height = self.scrollable_content_region.width - 1, self.size.height
        if width <= 0:
            return
        following = self.is_following
        palette = DARK if self.app.current_theme.dark else LIGHT
        if (width, palette) != (self._canvas.width, self._canvas.palette):
            self._canvas = Canvas(width, palette)
        if following:
            self._first_drawn = None
        parts: dict[int, list[Strip]] = {}
        added, first = 0, self._first_drawn
        for entry_id, view in reversed(self._views.items()):
            is_new = first is None or entry_id < first
            if is_new and added + (0 if following else self.scroll_y) >= height * _PAGES_AHEAD:
                break
            parts[entry_id] = view.lines(self._canvas)
            added += len(parts[entry_id]) * is_new
            self._first_drawn = entry_id
        if not following and len(parts) == len(self._views) >= self.history:
            self.history = 2 * len(self._views)
            self.post_message(self.WantsMore())
        self._lines, self._starts = [], {}
        for entry_id, part in reversed(parts.items()):
            self._starts[len(self._lines)] = entry_id
            self._lines += part
        self._lines = self._lines or self._canvas.lines(Text("Nothing here yet.", palette.muted))
        self._is_drawing = True
        position = self.scroll_y + added
        self.virtual_size = Size(width, len(self._lines))
        self.scroll_to(
            y=self.max_scroll_y if following else position, animate=False, immediate=True, force=True
        )
        self._is_drawing = False
        self.refresh()

    def render_line(self, y: int) -> Strip:
        y += self.scroll_offset.y
        width, style = self.size.width, self.rich_style
        if y >= len(self._lines):
            return Strip.blank(width, style)
        if y in self._starts:
            self._seen.add(self._starts[y])
        line = self._lines[y].apply_style(style)
        if self.text_selection and (span := self.text_selection.get_span(y)):
            start = cell_len(line.text[: span[0]])
            end = cell_len(line.text if span[1] < 0 else line.text[: span[1]])
            marked = line.crop(start, end).apply_style(Style(reverse=True))
            line = Strip.join((line.crop(0, start), marked, line.crop(end)))
        return line.crop_extend(0, width, style).apply_offsets(0, y)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        return selection.extract("\n".join(line.text.rstrip() for line in self._lines)), "\n"
