"""Small media files, made on the spot."""

import io

import av
from PIL import Image


def picture(width, height, kind="PNG", frames=1):
    first, *others = (Image.new("RGB", (width, height), (20 * frame, 90, 200)) for frame in range(frames))
    saved = io.BytesIO()
    first.save(
        saved, kind, **({"save_all": True, "append_images": others, "duration": 500} if others else {})
    )
    return saved.getvalue()


def png(width, height):
    return picture(width, height)


def video(width, height, seconds, container="mp4"):
    saved = io.BytesIO()
    with av.open(saved, "w", format=container) as target:
        stream = target.add_stream(
            "h264" if container == "mp4" else "libvpx", rate=2, width=width, height=height
        )
        for _ in range(2 * seconds):
            target.mux(stream.encode(av.VideoFrame.from_image(Image.new("RGB", (width, height), "teal"))))
        target.mux(stream.encode(None))
    return saved.getvalue()


def sound(seconds, **tags):
    saved = io.BytesIO()
    with av.open(saved, "w", format="mp3") as target:
        target.metadata.update(tags)
        stream = target.add_stream("mp3", rate=8000, layout="mono")
        silence = av.AudioFrame("s16p", "mono", 8000 * seconds)
        silence.sample_rate = 8000
        silence.planes[0].update(bytes(silence.planes[0].buffer_size))
        target.mux(stream.encode(silence))
        target.mux(stream.encode(None))
    return saved.getvalue()
