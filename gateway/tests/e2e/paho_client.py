"""Publishes at each QoS in each protocol version, and checks that a subscription sees every message."""

import json
import queue
import sys

from paho.mqtt import client as mqtt

for protocol in (mqtt.MQTTv31, mqtt.MQTTv311, mqtt.MQTTv5):
    received = queue.Queue()
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=protocol, userdata=received)
    client.on_message = lambda _client, inbox, message: inbox.put(json.loads(message.payload)["n"])
    client.connect("127.0.0.1", int(sys.argv[1]))
    client.loop_start()
    topic = f"devices/{protocol.name}/telemetry"
    client.subscribe(topic, qos=1)
    sent = [client.publish(topic, json.dumps({"ts": 1700000000 + n, "n": n}), qos=n % 3) for n in range(300)]
    for message in sent:
        message.wait_for_publish(60)
        assert message.is_published()
    assert sorted(received.get(timeout=60) for _ in sent) == list(range(300))
    client.disconnect()
    client.loop_stop()
