"""A clip's sound in another file: copied if that can hold it, and otherwise converted."""

import heapq
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from fuselet.errors import InputError
from fuselet.formats.video import Clip, opened
from fuselet.formats.video_frames import as_fraction

LAYOUTS = ("mono", "stereo", "3.0", "quad", "5.0", "5.1", "6.1", "7.1")  # those that Opus and AAC both take
LEAD = Fraction(1, 10)  # seconds kept from before the first frame, which a decoder needs in order to settle
LOWEST_MP3_RATE = 16_000  # that MP4 allows

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Sound:
    """What a container does with it."""

    copies: str
    """The codecs that it takes as they are."""
    encoder: str
    """For the rest."""
    is_lossless: bool = False


def seconds(packet: Any) -> Fraction:
    return packet.pts * as_fraction(packet.time_base)


def sound_packets(clip: Clip, output: Any, sound: Sound) -> Iterator[Any]:
    """Of all its tracks, on the result's clock. Asking for the first adds the tracks to the output."""
    with opened(clip.path) as file:
        known = [own.index for own in file.streams.audio if own.codec_context and own.codec_context.channels]
        unknown = sum(not own.codec_context for own in file.streams.audio)
    if unknown and not known:
        raise InputError(f"{clip.path} has sound in an unknown audio codec; remove that, or write a folder of frames")
    if unknown:
        logger.warning("%s has a sound track in an unknown codec, which is left out", clip.path)
    return heapq.merge(*(_track(clip, index, output, sound) for index in known), key=seconds)


def _track(clip: Clip, index: int, output: Any, sound: Sound) -> Iterator[Any]:
    import av

    with opened(clip.path) as file:
        source = file.streams[index]
        context = source.codec_context
        name = context.codec.canonical_name
        if name in sound.copies.split() and (name != "mp3" or context.sample_rate >= LOWEST_MP3_RATE):
            stream = output.add_stream_from_template(source)
            packets = _in_order((own for own in file.demux(source) if own.size), clip.start)
        else:
            rate, layout = 48000, LAYOUTS[min(context.channels, len(LAYOUTS)) - 1]
            if sound.is_lossless:
                rate, layout = context.sample_rate, context.layout.name
            stream = output.add_stream(sound.encoder, rate, layout=layout)
            packets = _in_order(_encoded(source, stream), clip.start)
        stream.metadata.update({key: source.metadata[key] for key in source.metadata.keys() & {"language", "title"}})
        try:
            for packet in packets:
                packet.stream = stream
                yield packet
        except av.FFmpegError as error:
            raise InputError(f"cannot convert the sound ({name}) of {clip.path}: {error.strerror}") from error


def _encoded(source: Any, stream: Any) -> Iterator[Any]:
    import av

    target, kind, resampler = stream.codec_context, None, None
    for frame in _decoded(source):
        # A broadcast changes between stereo and surround.
        own = frame and (frame.format.name, frame.layout.name, frame.sample_rate)
        pieces: list[Any] = resampler.resample(None) if resampler and own != kind else []
        if own and own != kind:
            kind, resampler = own, av.AudioResampler(target.format, target.layout, target.sample_rate)
        for piece in pieces + (resampler.resample(frame) if resampler and frame else []):
            yield from stream.encode(piece)
    yield from stream.encode(None)


def _decoded(source: Any) -> Iterator[Any]:
    """With rising times, and then None."""
    import av

    end, shift = None, Fraction(0)
    for packet in source.container.demux(source):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            continue  # a recording may start or end within a packet, or be joined there
        for frame in frames:
            time = (end or 0) if frame.pts is None else frame.pts * as_fraction(source.time_base) + shift
            if end is not None and time < end + LEAD:
                shift, time = shift + (end - time if time < end - LEAD else 0), end
            end = time + Fraction(frame.samples, frame.sample_rate)
            frame.pts, frame.time_base = round(time * frame.sample_rate), Fraction(1, frame.sample_rate)
            yield frame
    yield None


def _in_order(packets: Iterator[Any], start: Fraction) -> Iterator[Any]:
    """From `start` as time 0. Muxers refuse times that are missing or do not rise."""
    last, length, shift = None, 0, 0
    for packet in packets:
        unit = as_fraction(packet.time_base)
        following = 0 if last is None else last + length
        time = following if packet.pts is None else packet.pts - round(start / unit) + shift
        if last is not None and time <= last:
            time, shift = (following, shift + following - time) if (last - time) * unit > LEAD else (last + 1, shift)
        packet.pts = packet.dts = last = time
        length = packet.duration or 1
        if (time + length) * unit > -LEAD:
            yield packet
