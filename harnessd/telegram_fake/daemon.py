"""`harnessd telegram-fake`."""

import gc
import socket

import uvloop

from harnessd.config import Config
from harnessd.config.fake import TelegramFake
from harnessd.config.values import Address
from harnessd.service.control import ControlServer
from harnessd.service.lifecycle import Service
from harnessd.store import open_database
from harnessd.store.fake import FakeStore
from harnessd.telegram_fake.control import TelegramFakeInterface
from harnessd.telegram_fake.server.api import Api
from harnessd.telegram_fake.server.http import HttpServer
from harnessd.telegram_fake.server.webhooks import Webhooks
from harnessd.telegram_fake.state.storage import Storage
from harnessd.telegram_fake.state.world import World

FILES_DIRECTORY = "telegram-files"
# A request leaves little garbage, and the default of 700 would walk every parked poll again and again.
_ALLOCATIONS_PER_COLLECTION = 20_000


def prepare(config: Config) -> None:
    """The fake has no secrets to resolve, and needs no config."""


def run(service: Service) -> None:
    settings = service.config.telegram_fake or TelegramFake()
    control = service.listen("control", service.config.fake_socket)
    http = service.listen("http", settings.listen)
    store = FakeStore(open_database(service.config.database_path, synced=False))
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    try:
        uvloop.run(_serve(service, settings, store, http, control))
    finally:
        store.close()


async def _serve(
    service: Service,
    settings: TelegramFake,
    store: FakeStore,
    http_sockets: list[socket.socket],
    control_sockets: list[socket.socket],
) -> None:
    state_dir, url = service.config.state_dir, _url(http_sockets[0])
    world = World(Storage(store, settings), settings, state_dir / FILES_DIRECTORY)
    api = Api(world)
    webhooks = Webhooks(world, api)
    http = HttpServer(world, api, state_dir, service.touch)
    control = ControlServer(TelegramFakeInterface(world, url), on_call=service.touch)
    await http.start(http_sockets)
    await control.start(control_sockets)
    service.ready(f"Bot API at {url}")
    webhooks.restart_all()
    await service.serve(lambda: http.busy or control.busy or webhooks.busy)
    world.stop()
    await webhooks.close()
    await http.close()
    await control.close()
    world.storage.commit()


def _url(listener: socket.socket) -> str:
    name = listener.getsockname()
    if not isinstance(name, tuple):
        return f"unix:{name}"
    host = "127.0.0.1" if name[0] in ("0.0.0.0", "::") else name[0]
    return f"http://{Address(f'{host}:{name[1]}')}"
