"""A conductor in a thread of the test, so that the test can wire in parts of its own."""

import asyncio
import socket
import threading
from contextlib import closing, contextmanager

from harnessd.conductor import wiring
from harnessd.config import load_config
from harnessd.service.control import ControlServer
from harnessd.store import open_database


@contextmanager
def serving(harness, **parts):
    harness.configure(state_dir=harness.state_dir, runtime_dir=harness.runtime_dir)
    config, done = load_config(harness.config_path), threading.Event()
    harness.runtime_dir.mkdir(exist_ok=True)
    listener = socket.create_server(str(harness.runtime_dir / "conductor.sock"), family=socket.AF_UNIX)

    async def serve():
        with closing(open_database(harness.database_path)) as db:
            conductor = wiring.conductor(config, db, **parts)
            control = ControlServer(conductor.interface)
            await control.start([listener])
            scheduler = asyncio.create_task(conductor.engine.run())
            await asyncio.to_thread(done.wait)
            scheduler.cancel()
            await conductor.engine.stop(0)
            await control.close(0)
            await conductor.engine.runtime.close()

    thread = threading.Thread(target=asyncio.run, args=[serve()])
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
