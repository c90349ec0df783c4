"""What programs expect of a broker, through Paho. Arguments: a port on this machine, and seconds to wait."""

import queue
import socket
import time

import paho.mqtt.client as mqtt
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.subscribeoptions import SubscribeOptions
from runner import PORT, TIMEOUT, main, scenario


def properties(packet, **values):
    made = Properties(packet)
    for name, value in values.items():
        setattr(made, name, value)
    return made


class Client:
    def __init__(self, version, name, clean=True, expiry=None, will=None, **asked):
        self.name, self.messages, self.answers = name, queue.Queue(), queue.Queue()
        self.paho = paho = mqtt.Client(
            mqtt.CallbackAPIVersion.VERSION2,
            name,
            clean_session=None if version == 5 else clean,
            protocol=version,
            reconnect_on_failure=False,
        )
        paho.on_connect = lambda _c, _u, flags, code, told: self.answers.put((flags.session_present, code, told))
        paho.on_subscribe = paho.on_unsubscribe = lambda _c, _u, _id, codes, _p: self.answers.put(codes)
        paho.on_message = lambda _c, _u, message: self.messages.put(message)
        if will:
            paho.will_set(**will)
        options = {}
        if version == 5:
            expiry = (0 if clean else 600) if expiry is None else expiry
            asked = properties(PacketTypes.CONNECT, SessionExpiryInterval=expiry, **asked)
            options = {"clean_start": clean, "properties": asked}
        paho.connect("127.0.0.1", PORT, **options)
        paho.loop_start()
        self.present, code, self.told = self.answers.get(timeout=TIMEOUT)
        assert code == 0, code

    def subscribe(self, topic, qos=2, identifier=None, **options):
        extra = {"options": SubscribeOptions(qos, **options)} if options else {"qos": qos}
        if identifier:
            extra["properties"] = properties(PacketTypes.SUBSCRIBE, SubscriptionIdentifier=identifier)
        self.paho.subscribe(topic, **extra)
        assert self.answers.get(timeout=TIMEOUT) == [qos]
        return self

    def unsubscribe(self, topic):
        self.paho.unsubscribe(topic)
        return self.answers.get(timeout=TIMEOUT)

    def publish(self, topic, payload, qos=1, retain=False, **values):
        given = properties(PacketTypes.PUBLISH, **values) if values else None
        sent = self.paho.publish(topic, payload, qos, retain, given)
        sent.wait_for_publish(TIMEOUT)
        assert sent.is_published()

    def next(self):
        return self.messages.get(timeout=TIMEOUT)

    def rest(self):
        """All that has been sent to it: whatever comes before a message of its own, at the slowest QoS."""
        mark, found = f"mark/{self.name}", []
        self.subscribe(mark).publish(mark, "mark", 2)
        while (message := self.next()).topic != mark:
            found.append(message)
        self.unsubscribe(mark)
        return found

    def payloads(self):
        return sorted(message.payload.decode() for message in self.rest())

    def leave(self, **options):
        self.paho.disconnect(**options)
        self.paho.loop_stop()

    def crash(self):
        self.paho.socket().shutdown(socket.SHUT_RDWR)
        self.paho.loop_stop()


@scenario(3, 4, 5)
def the_lower_qos_is_delivered(version, name):
    sender = Client(version, name + "-sender")
    readers = [Client(version, f"{name}-{qos}").subscribe(name, qos) for qos in range(3)]
    for qos in range(3):
        sender.publish(name, qos, qos)
    for granted, reader in enumerate(readers):
        assert sorted((it.payload, it.qos) for it in reader.rest()) == [(b"%d" % q, min(q, granted)) for q in range(3)]


@scenario(4, 5)
def retained_messages_are_replaced_and_cleared(version, name):
    client = Client(version, name)
    for qos, topic in enumerate(["a", "a/b", "c/b"]):
        client.publish(f"{name}/{topic}", "old", 1, retain=True)
        client.publish(f"{name}/{topic}", topic, qos, retain=True)
    client.publish(f"{name}/a", "not retained")
    for wanted, found in [("#", ["a", "a/b", "c/b"]), ("+/b", ["a/b", "c/b"]), ("a/#", ["a", "a/b"]), ("a", ["a"])]:
        assert client.subscribe(f"{name}/{wanted}").payloads() == found
        client.unsubscribe(f"{name}/{wanted}")
    assert sorted((it.qos, it.retain) for it in client.subscribe(f"{name}/#").rest()) == [(0, 1), (1, 1), (2, 1)]
    client.publish(f"{name}/a/b", "", retain=True)
    assert [(it.payload, it.retain) for it in client.rest()] == [(b"", 0)]
    assert client.subscribe(f"{name}/#").payloads() == ["a", "c/b"]


@scenario(5)
def retain_handling_and_retain_as_published(version, name):
    client = Client(version, name)
    client.publish(name, "kept", retain=True)
    assert client.subscribe(name, retainHandling=2).payloads() == []
    assert client.subscribe(name, retainHandling=1).payloads() == []
    client.unsubscribe(name)
    assert client.subscribe(name, retainHandling=1).payloads() == ["kept"]
    assert client.subscribe(name, retainHandling=0, retainAsPublished=True).payloads() == ["kept"]
    client.publish(name, "one", retain=True)
    client.publish(name, "two")
    assert [it.retain for it in client.rest()] == [1, 0]


@scenario(4, 5)
def an_absent_session_is_queued_for_in_order(version, name):
    reader = Client(version, name, clean=False)
    assert not reader.present
    reader.subscribe(f"{name}/+").leave()
    sender = Client(version, name + "-sender")
    for number in range(30):
        sender.publish(f"{name}/{number % 2}", number, 1 + number % 2)
    reader = Client(version, name, clean=False)
    got = [reader.next() for _ in range(30)]
    for qos in (1, 2):
        assert [int(it.payload) for it in got if it.qos == qos] == list(range(qos - 1, 30, 2))
    assert reader.present and not reader.rest()
    reader.leave()
    sender.publish(f"{name}/0", "for nobody")
    reader = Client(version, name)
    assert not reader.present and not reader.rest()
    reader.leave()
    assert not Client(version, name, clean=False).present


@scenario(4, 5)
def unsubscribing_ends_one_filter(version, name):
    client = Client(version, name, clean=False).subscribe(f"{name}/a").subscribe(f"{name}/b")
    assert client.unsubscribe(f"{name}/a") + client.unsubscribe(f"{name}/c") == ([0, 0x11] if version == 5 else [])
    client.leave()
    client = Client(version, name, clean=False)
    for topic in "ab":
        client.publish(f"{name}/{topic}", topic)
    assert client.payloads() == ["b"]


@scenario(4, 5)
def overlapping_filters_give_the_highest_qos(version, name):
    client = Client(version, name).subscribe(f"{name}/#", 2).subscribe(f"{name}/+", 1)
    client.publish(f"{name}/a", "x", 2)
    assert sorted(it.qos for it in client.rest()) in ([2], [1, 2])


@scenario(4, 5)
def wildcards_pass_over_dollar_topics(version, name):
    client = Client(version, name).subscribe(f"+/{name}")
    client.publish(f"$x/{name}", "hidden")
    client.publish(f"/{name}", "seen")
    assert client.payloads() == ["seen"]


@scenario(4, 5)
def a_will_is_sent_and_retained_after_a_crash_only(version, name):
    watcher = Client(version, name).subscribe(f"{name}/+")
    Client(version, name + "-polite", will={"topic": f"{name}/polite", "payload": "x"}).leave()
    Client(version, name + "-gone", will={"topic": f"{name}/gone", "payload": "gone", "qos": 2, "retain": True}).crash()
    will = watcher.next()
    assert (will.payload, will.qos, will.retain) == (b"gone", 2, 0)
    assert watcher.subscribe(f"{name}/+").payloads() == ["gone"]


@scenario(5)
def a_will_keeps_its_properties(version, name):
    values = {"ContentType": "text", "ResponseTopic": "r", "CorrelationData": b"\0", "UserProperty": [("a", "1")]}
    watcher = Client(version, name).subscribe(name)
    will = {"topic": name, "payload": "x", "properties": properties(PacketTypes.WILLMESSAGE, **values)}
    Client(version, name + "-gone", will=will).leave(reasoncode=mqtt.ReasonCode(PacketTypes.DISCONNECT, identifier=4))
    got = watcher.next().properties
    assert {key: getattr(got, key) for key in values} == values


def delayed(name, seconds):
    return {"topic": name, "payload": "x", "properties": properties(PacketTypes.WILLMESSAGE, WillDelayInterval=seconds)}


@scenario(5)
def a_will_waits_for_its_delay_or_the_end_of_its_session(version, name):
    watcher = Client(version, name).subscribe(name)
    for delay, expiry in [(2, 600), (600, 2)]:
        client, start = Client(version, name + "-gone", expiry=expiry, will=delayed(name, delay)), time.monotonic()
        client.crash()
        watcher.next()
        assert time.monotonic() - start > 1


@scenario(5)
def a_delayed_will_goes_with_a_return_and_is_sent_by_a_clean_start(version, name):
    watcher = Client(version, name).subscribe(name)
    Client(version, name + "-gone", expiry=600, will=delayed(name, 600)).crash()
    client = Client(version, name + "-gone", clean=False, will=delayed(name, 600))
    assert client.present and not watcher.rest()
    client.crash()
    Client(version, name + "-gone")
    assert watcher.next().payload == b"x"


@scenario(5)
def a_session_expires_as_its_last_packet_says(version, name):
    Client(version, name, expiry=0).leave()
    client = Client(version, name, clean=False, expiry=1)
    assert not client.present
    client.leave(properties=properties(PacketTypes.DISCONNECT, SessionExpiryInterval=600))
    time.sleep(2.5)
    client = Client(version, name, clean=False, expiry=1)
    assert client.present
    client.leave()
    time.sleep(3.5)
    client = Client(version, name, clean=False)
    assert not client.present
    client.leave(properties=properties(PacketTypes.DISCONNECT, SessionExpiryInterval=0))
    assert not Client(version, name, clean=False).present


@scenario(5)
def messages_expire_while_they_wait(version, name):
    Client(version, name, clean=False).subscribe(f"{name}/+").leave()
    sender = Client(version, name + "-sender")
    for seconds in (1, 600):
        sender.publish(f"{name}/{seconds}", seconds, retain=True, MessageExpiryInterval=seconds)
    time.sleep(2.5)
    for reader in (Client(version, name, clean=False), sender.subscribe(f"{name}/+")):
        [message] = reader.rest()
        assert 400 < message.properties.MessageExpiryInterval < 599


@scenario(5)
def properties_pass_unchanged_live_and_retained(version, name):
    values = {
        "PayloadFormatIndicator": 1,
        "ContentType": "text/plain",
        "ResponseTopic": "answers",
        "CorrelationData": b"\0\xff",
        "UserProperty": [("b", "2"), ("a", "1"), ("b", "3")],
    }
    client = Client(version, name).subscribe(name)
    client.publish(name, "x", retain=True, **values)
    for message in (client.next(), client.subscribe(name).next()):
        assert {key: getattr(message.properties, key) for key in values} == values


@scenario(5)
def subscription_identifiers_come_with_each_message(version, name):
    client = Client(version, name).subscribe(name, identifier=2).subscribe(f"{name}/#", identifier=268435455)
    client.publish(name, "x", retain=True)
    assert sorted(id for it in client.rest() for id in it.properties.SubscriptionIdentifier) == [2, 268435455]
    assert client.subscribe(name, identifier=7).next().properties.SubscriptionIdentifier == [7]


@scenario(5)
def no_local_spares_only_the_sender(version, name):
    one, other = (Client(version, name + end).subscribe(name, noLocal=True) for end in "ab")
    one.publish(name, "x")
    assert (one.payloads(), other.payloads()) == ([], ["x"])


@scenario(4, 5)
def a_group_shares_its_messages_and_gets_no_retained_one(version, name):
    sender = Client(version, name)
    sender.publish(name, "kept", retain=True)
    members = [Client(version, name + end).subscribe(f"$share/g/{name}") for end in "ab"]
    other = Client(version, name + "c").subscribe(f"$share/h/{name}")
    for number in range(6):
        sender.publish(name, number)
    shares = [member.payloads() for member in members]
    assert all(shares) and sorted(shares[0] + shares[1]) == other.payloads() == list("012345")


@scenario(5)
def a_message_over_the_size_that_a_client_takes_is_left_out(version, name):
    client = Client(version, name, MaximumPacketSize=200).subscribe(name)
    sender = Client(version, name + "-sender")
    sender.publish(name, "x" * 200)
    sender.publish(name, "small")
    assert client.payloads() == ["small"]


@scenario(5)
def an_assigned_id_can_resume_its_session(version, _name):
    client = Client(version, "", expiry=600)
    client.leave()
    assert Client(version, client.told.AssignedClientIdentifier, clean=False).present


main()
