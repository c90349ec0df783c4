"""The SDK for microcontrollers, with Paho as the program's MQTT client."""

import ctypes as c
import queue
import time

import paho.mqtt.client as paho

OK, INVALID, FULL, FLASH, NEWER_FLASH, STALE, REFUSED, REJECTED = range(8)


class Metric(c.Structure):
    _fields_ = [("name", c.c_char_p), ("text", c.c_char_p), ("bits", c.c_uint64), ("kind", c.c_uint16)]


class Config(c.Structure):
    _fields_ = [
        ("buffer", c.c_void_p),
        ("buffer_bytes", c.c_size_t),
        ("boot_id", c.c_uint64),
        ("flash", c.c_void_p),
        ("rest", c.c_uint32 * 3),
    ]


def c_metrics(library, structure, written):
    """Both C SDKs make metrics with functions of the same names. `written` is as in cases.json."""
    kinds = {
        "f64": ("double", lambda text: c.c_double(float(text))),
        "f32": ("float", lambda text: c.c_float(float(text))),
        "i64": ("int", lambda text: c.c_int64(int(text))),
        "u64": ("uint", lambda text: c.c_uint64(int(text))),
        "bool": ("bool", lambda text: c.c_bool(text == "true")),
        "text": ("text", str.encode),
    }
    metrics = (structure * len(written))()
    metrics.borrowed = [(name.encode(), kinds[kind][1](text)) for name, kind, text in written]
    for place, (_, kind, _) in enumerate(written):
        make = getattr(library, "saltline_" + kinds[kind][0])
        make.restype = structure
        metrics[place] = make(*metrics.borrowed[place])
    return metrics, c.c_size_t(len(written))


class Board:
    def __init__(self, library, gateway, buffer_bytes=2048):
        self.library, self.booted = c.CDLL(library), time.monotonic()
        self.buffer, self.client = c.create_string_buffer(buffer_bytes), (c.c_uint64 * 64)()
        assert self.call("open", c.byref(Config(c.addressof(self.buffer), buffer_bytes, 0xB007))) == OK
        self.receipts, self.mqtt = queue.Queue(), paho.Client(paho.CallbackAPIVersion.VERSION2)
        self.mqtt.on_message = lambda _client, _data, message: self.receipts.put(message.payload)
        self.mqtt.connect("127.0.0.1", gateway.mqtt_port)
        self.mqtt.subscribe("saltline/v1/receipt/board")

    def call(self, name, *arguments):
        return getattr(self.library, "saltline_" + name)(self.client, *arguments)

    def uptime(self):
        return c.c_uint64(int((time.monotonic() - self.booted) * 1000))

    def write(self, device, nanos, written):
        """Without a time, it is stamped with the uptime."""
        name, moment = ("write_now", self.uptime()) if nanos is None else ("write_point", c.c_int64(nanos))
        return self.call(name, device.encode(), moment, *c_metrics(self.library, Metric, written))

    def write_with_room(self, *point):
        if (status := self.write(*point)) == FULL:
            self.drain()
            status = self.write(*point)
        assert status == OK

    def poll(self):
        message = c.c_void_p()
        length = self.call("poll", self.uptime(), c.byref(message))
        return c.string_at(message, length) if length else None

    def send(self, message):
        self.mqtt.publish("saltline/v1/batch/board", message)
        deadline = time.monotonic() + 60
        while self.receipts.empty():
            assert time.monotonic() < deadline
            self.mqtt.loop(1)
        return self.receipts.get()

    def receive(self, receipt):
        return self.call("receive", self.uptime(), receipt, c.c_size_t(len(receipt)))

    def exchange(self):
        self.call("sync")
        self.call("resend")
        return self.receive(self.send(self.poll()))

    def is_drained(self):
        return self.call("is_drained") & 1

    def drain(self):
        while not self.is_drained():
            assert self.exchange() == OK
