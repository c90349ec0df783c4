"""The normative statements of MQTT 3.1.1 and 5, byte by byte. Arguments: a port on this machine, and seconds to wait."""

import socket
import struct

from runner import PORT, SCENARIOS, TIMEOUT, main, scenario

PUBACK, PUBREC, PUBREL, PUBCOMP = 0x40, 0x50, 0x62, 0x70
LASTING = b"\x11\0\0\x02\x58"


def short(number):
    return struct.pack(">H", number)


def text(value):
    value = value.encode() if isinstance(value, str) else value
    return short(len(value)) + value


def sized(body):
    length, out = len(body), b""
    while length >= 128:
        out, length = out + bytes([length & 127 | 128]), length >> 7
    return out + bytes([length]) + body


def packet(first, body=b""):
    return bytes([first]) + sized(body)


class Socket:
    def __init__(self, version):
        self.version, self.socket = version, socket.create_connection(("127.0.0.1", PORT), TIMEOUT)
        self.file = self.socket.makefile("rb")

    def properties(self, data=b""):
        return sized(data) if self.version == 5 else b""

    def hello(self, name, flags=2, properties=b"", rest=b"", keep_alive=0):
        head = text("MQTT") + bytes([self.version, flags]) + short(keep_alive)
        self.send(0x10, head + self.properties(properties) + text(name) + rest)
        return self

    def send(self, first, body=b""):
        self.socket.sendall(packet(first, body))

    def read(self):
        """The first byte and the body of the next packet, or None at the end."""
        try:
            first = self.file.read(1)
        except ConnectionResetError:
            return None
        if not first:
            return None
        length = shift = 0
        while (byte := self.file.read(1)[0]) >= 128:
            length, shift = length | (byte & 127) << shift, shift + 7
        return first[0], self.file.read(length | byte << shift)

    def expect(self, first, start=b""):
        got = self.read()
        assert got and got[0] == first and got[1].startswith(start), got
        return got[1]

    def subscribe(self, topic, options):
        self.send(0x82, short(1) + self.properties() + text(topic) + bytes([options]))
        assert self.expect(0x90, short(1))[-1] == options & 3
        return self

    def publish(self, topic, payload, qos=0, number=1, flags=0, properties=b""):
        head = text(topic) + (short(number) if qos else b"") + self.properties(properties)
        self.send(0x30 | qos << 1 | flags, head + payload)

    def deliver(self, topic, payload, qos):
        self.publish(topic, payload, qos)
        self.expect(PUBACK if qos == 1 else PUBREC)
        if qos == 2:
            self.send(PUBREL, short(1))
            self.expect(PUBCOMP)

    def message(self, first, topic, payload):
        """Returns its packet id."""
        body = self.expect(first, text(topic))
        assert body.endswith(payload), body
        return body[len(text(topic)) :][:2]

    def ping(self):
        self.send(0xC0)
        self.expect(0xD0)

    def ends(self, *codes):
        """A DISCONNECT is optional, but must have one of the codes."""
        if got := self.read():
            assert self.version == 5 and got[0] == 0xE0 and got[1][0] in codes, got
            assert self.read() is None

    def close(self):
        self.socket.shutdown(socket.SHUT_WR)
        while self.read():
            pass


def connect(version, name, properties=b"", **options):
    client = Socket(version).hello(name, properties=properties, **options)
    client.told = client.expect(0x20, b"\0\0")
    return client


def resume(version, name, present=1, properties=b""):
    client = Socket(version).hello(name, 0, LASTING + properties)
    client.expect(0x20, bytes([present, 0]))
    return client


@scenario(4, 5)
def unacknowledged_messages_come_again_with_dup_and_their_ids(version, name):
    reader, sender = resume(version, name, 0).subscribe(name, 2), connect(version, name + "-sender")
    for payload, qos in [(b"a", 1), (b"b", 1), (b"c", 2), (b"d", 2)]:
        sender.deliver(name, payload, qos)
    a, b, c, d = (reader.message(first, name, bytes([it])) for first, it in zip(b"\x32\x32\x34\x34", b"abcd"))
    reader.send(PUBACK, a)
    reader.send(PUBREC, c)
    reader.expect(PUBREL, c)
    reader.close()
    reader = resume(version, name)
    assert reader.message(0x3A, name, b"b") == b
    reader.expect(PUBREL, c)
    assert reader.message(0x3C, name, b"d") == d
    for first, number in [(PUBACK, b), (PUBCOMP, c), (PUBREC, d)]:
        reader.send(first, number)
    reader.expect(PUBREL, d)
    reader.send(PUBCOMP, d)
    reader.close()
    reader = resume(version, name)
    sender.deliver(name, b"e", 1)
    reader.message(0x32, name, b"e")


@scenario(4, 5)
def a_repeat_at_qos_2_is_delivered_once_across_connections(version, name):
    reader, sender = connect(version, name + "-reader").subscribe(name, 0), resume(version, name, 0)
    sender.publish(name, b"once", 2, 9)
    sender.expect(PUBREC, short(9))
    sender.close()
    sender = resume(version, name)
    sender.publish(name, b"once", 2, 9, flags=8)
    sender.expect(PUBREC, short(9))
    sender.send(PUBREL, short(9))
    sender.expect(PUBCOMP, short(9))
    sender.deliver(name, b"next", 2)
    reader.message(0x30, name, b"once")
    reader.message(0x30, name, b"next")


@scenario(4, 5)
def a_release_of_an_unknown_id_is_completed(version, name):
    client = connect(version, name)
    client.send(PUBREL, short(5))
    client.expect(PUBCOMP, short(5))


@scenario(4, 5)
def a_takeover_ends_the_first_connection_and_keeps_the_session(version, name):
    old = resume(version, name, 0).subscribe(name, 1)
    new = resume(version, name)
    old.ends(0x8E)
    connect(version, name + "-sender").deliver(name, b"x", 1)
    new.message(0x32, name, b"x")


@scenario(5)
def no_more_is_in_flight_than_the_client_receives(version, name):
    reader, sender = connect(version, name, b"\x21\0\x02").subscribe(name, 2), connect(version, name + "-sender")
    for payload, qos in [(b"a", 2), (b"b", 1), (b"c", 1), (b"d", 1)]:
        sender.deliver(name, payload, qos)
    a, b = reader.message(0x34, name, b"a"), reader.message(0x32, name, b"b")
    reader.send(PUBREC, a)
    reader.expect(PUBREL, a)
    reader.ping()
    reader.send(PUBCOMP, a)
    reader.message(0x32, name, b"c")
    reader.ping()
    reader.send(PUBACK, b + b"\x80")
    reader.message(0x32, name, b"d")


@scenario(5)
def more_in_flight_than_the_broker_receives_ends_the_connection(version, name):
    client = connect(version, name)
    [most] = struct.unpack_from(">H", client.told, client.told.index(b"\x21", 3) + 1)
    for number in range(1, most + 2):
        client.publish(name, b"x", 2, number)
    while (got := client.read())[0] == PUBREC:
        pass
    assert got[0] == 0xE0 and got[1][0] == 0x93, got


@scenario(5)
def a_clients_aliases_can_be_set_again_and_end_with_its_connection(version, name):
    reader, sender = connect(version, name + "-reader").subscribe(f"{name}/+", 0), resume(version, name, 0)
    for topic in (f"{name}/a", f"{name}/b"):
        for given in (topic, ""):
            sender.publish(given, b"x", properties=b"\x23\0\x01")
            assert reader.expect(0x30) == text(topic) + b"\0x"
    sender.close()
    sender = resume(version, name)
    sender.publish("", b"x", properties=b"\x23\0\x01")
    sender.ends(0x82, 0x94)


@scenario(5)
def the_broker_uses_as_many_aliases_as_the_client_allows(version, name):
    reader = connect(version, name, b"\x22\0\x01").subscribe(f"{name}/+", 0)
    for topic, sent in [("a", text(f"{name}/a") + b"\x03\x23\0\x01"), ("a", b"\0\0\x03\x23\0\x01")]:
        reader.publish(f"{name}/{topic}", b"x")
        assert reader.expect(0x30) == sent + b"x"
    reader.publish(f"{name}/b", b"x")
    assert reader.expect(0x30) == text(f"{name}/b") + b"\0x"


@scenario(4, 5)
def silence_ends_the_connection_and_sends_the_will(version, name):
    watcher = connect(version, name + "-watcher").subscribe(name, 0)
    will = watcher.properties() + text(name) + text("gone")
    connect(version, name, flags=6, rest=will, keep_alive=1).ends(0x8D)
    watcher.message(0x30, name, b"gone")


@scenario(4, 5)
def a_subscribe_is_answered_filter_by_filter(version, name):
    client = connect(version, name)
    filters = b"".join(text(f"{name}/{qos}") + bytes([qos]) for qos in (2, 0, 1))
    client.send(0x82, short(77) + client.properties() + filters)
    assert client.expect(0x90) == short(77) + client.properties() + b"\x02\0\x01"


@scenario(4, 5)
def a_topic_may_be_as_long_as_a_text_and_keeps_its_byte_order_mark(version, name):
    client = connect(version, name)
    topics = [f"{name}/\ufeff".encode().ljust(65534, b"x") + end for end in (b"a", b"b")]
    for topic in topics:
        client.publish(topic, topic[-1:], 1, flags=1)
        client.expect(PUBACK)
    client.subscribe(f"{name}/+", 0)
    assert sorted(client.expect(0x31) for _ in topics) == [text(it) + client.properties() + it[-1:] for it in topics]


@scenario(4, 5)
def a_filter_may_be_long_and_deep(version, name):
    topic = name + "/" + "/".join(["x" * 300] * 150)
    client = connect(version, name).subscribe(topic, 0)
    client.publish(topic, b"x")
    client.message(0x30, topic, b"x")


@scenario(4)
def a_length_may_be_padded_before_mqtt_5(version, name):
    client = connect(version, name).subscribe(name, 0)
    client.socket.sendall(bytes([0x30, 0x80 | len(name) + 3, 0]) + text(name) + b"x")
    client.message(0x30, name, b"x")


@scenario(4, 5)
def a_topic_that_subscribers_would_hang_up_on_is_not_passed_on(version, name):
    reader = connect(version, name).subscribe(f"{name}/#", 0)
    for end in ("\n", "\x7f", "\uffff"):
        sender = connect(version, name + "-sender")
        sender.publish(f"{name}/{end}", b"bad", 1, flags=1)
        sender.read()
    connect(version, name + "-sender").deliver(name, b"good", 1)
    reader.message(0x30, name, b"good")
    reader.subscribe(f"{name}/#", 0).publish(name, b"end")
    reader.message(0x30, name, b"end")


@scenario(4)
def a_bridge_gets_the_retain_flag_and_not_its_own_messages(version, name):
    bridge = connect(0x80 | version, name).subscribe(name, 0)
    bridge.deliver(name, b"own", 1)
    connect(version, name + "-sender").publish(name, b"kept", flags=1)
    bridge.message(0x31, name, b"kept")


@scenario(5)
def a_message_that_is_passed_on_or_has_no_subscriber_is_no_failure(version, name):
    client, topic = connect(version, name), f"devices/{name}/telemetry"
    client.publish(name, b"x", 2)
    assert client.expect(PUBREC)[2:3] in (b"", b"\x10")
    client.send(PUBREL, short(1))
    client.expect(PUBCOMP)
    client.publish(topic, b"", 1, flags=1)
    assert client.expect(PUBACK)[2:3] in (b"", b"\x10")
    reader = connect(version, name + "-reader").subscribe(topic, 0)
    for flags in (0, 8):
        client.publish(topic, b"not JSON", 2, flags=flags)
        assert client.expect(PUBREC) == short(1)
    client.send(PUBREL, short(1))
    client.expect(PUBCOMP)
    client.publish(topic, b"end")
    reader.message(0x30, topic, b"not JSON")
    reader.message(0x30, topic, b"end")


@scenario(5)
def no_client_publishes_under_sys(version, name):
    client = connect(version, name)
    client.publish("$SYS/broker/uptime", b"x", 1, flags=1)
    client.expect(PUBACK, short(1) + b"\x87")


@scenario(5)
def a_client_that_cannot_take_its_connack_is_closed(version, name):
    assert Socket(version).hello(name, properties=b"\x27\0\0\0\x03").read() is None


@scenario(3)
def mqtt_3_1_needs_a_client_id(version, _name):
    client = Socket(version)
    client.send(0x10, text("MQIsdp") + b"\x03\x02\0\0" + text(""))
    client.expect(0x20, b"\0\x02")


def breaches(version):
    none = b"\0" if version == 5 else b""
    yield "second_connect", packet(0x10, text("MQTT") + bytes([version, 2, 0, 0]) + none + text("x"))
    yield "reserved_type", packet(0x00)
    yield "connack", packet(0x20, b"\0\0" + none)
    yield "five_length_bytes", b"\x30\xff\xff\xff\xff\x01"
    yield "qos_3", packet(0x36, text("t") + short(1) + none)
    yield "dup_at_qos_0", packet(0x38, text("t") + none)
    yield "packet_id_0", packet(0x32, text("t") + short(0) + none)
    for kind, topic in [("empty", b""), ("wild", b"a/+"), ("zero", b"a\0"), ("surrogate", b"\xed\xa0\x80")]:
        yield f"{kind}_topic", packet(0x30, text(topic) + none)
    for kind, topic in [("empty", ""), ("inner_hash", "a/#/b"), ("joined_plus", "a+")]:
        yield f"{kind}_filter", packet(0x82, short(1) + none + text(topic) + b"\0")
    yield "no_filter", packet(0x82, short(1) + none)
    yield "no_filter_to_remove", packet(0xA2, short(1) + none)
    yield "subscribe_flags", packet(0x80, short(1) + none + text("t") + b"\0")
    yield "unsubscribe_flags", packet(0xA0, short(1) + none + text("t"))
    yield "release_flags", packet(0x60, short(1))
    yield "subscription_qos_3", packet(0x82, short(1) + none + text("t") + b"\x03")
    yield "reserved_options", packet(0x82, short(1) + none + text("t") + b"\x40")
    if version == 5:
        for kind, properties in [
            ("alias_0", b"\x23\0\0"),
            ("alias_too_high", b"\x23\xff\xff"),
            ("property_twice", b"\x01\0\x01\0"),
            ("property_of_another_packet", LASTING),
            ("control_character_in_a_property", b"\x26" + text("k") + text("\n")),
            ("wild_response_topic", b"\x08" + text("#")),
            ("subscription_id_in_a_message", b"\x0b\x01"),
        ]:
            yield kind, packet(0x30, text("t") + sized(properties))
        yield "subscription_id_0", packet(0x82, short(1) + b"\x02\x0b\0" + text("t") + b"\0")
        yield "retain_handling_3", packet(0x82, short(1) + none + text("t") + b"\x30")
        yield "shared_no_local", packet(0x82, short(1) + none + text("$share/g/t") + b"\x04")
        yield "late_session_expiry", packet(0xE0, b"\0" + sized(LASTING))
        yield "auth", packet(0xF0)


def breach(version, name, data):
    client = connect(version, name)
    client.socket.sendall(data)
    client.ends(0x81, 0x82, 0x90, 0x94)


def bad_connects(version):
    none = b"\0" if version == 5 else b""
    yield "reserved_flag", {"flags": 3}
    yield "will_qos_without_a_will", {"flags": 0x0A}
    yield "will_retain_without_a_will", {"flags": 0x22}
    yield "will_qos_3", {"flags": 0x1E, "rest": none + text("t") + text("x")}
    yield "wild_will", {"flags": 6, "rest": none + text("#") + text("x")}
    yield "missing_user_name", {"flags": 0x82}
    yield "trailing_bytes", {"rest": b"x"}
    if version == 5:
        yield "receive_maximum_0", {"properties": b"\x21\0\0"}
        yield "packet_size_0", {"properties": b"\x27\0\0\0\0"}
        yield "unknown_authentication", {"properties": b"\x15" + text("x")}
    else:
        yield "password_alone", {"flags": 0x42, "rest": text("x")}


def bad_connect(version, name, options):
    client = Socket(version).hello(name, **options)
    if got := client.read():
        assert got[0] == 0x20 and got[1][0] == 0 and got[1][1] != 0, got
        assert client.read() is None


for level in (4, 5):
    for run, cases in [(breach, breaches(level)), (bad_connect, bad_connects(level))]:
        for case, given in cases:
            title = f"{run.__name__}_{case}_v{level}"
            SCENARIOS[title] = lambda run=run, level=level, title=title, given=given: run(level, title, given)

main()
