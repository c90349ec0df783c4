"""Publishes once on each of two connections, with Paho's defaults: no client id, and a clean start only at first."""

import json
import queue
import sys

from paho.mqtt import client as mqtt
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

answers: queue.Queue[tuple[ReasonCode, Properties]] = queue.Queue()
client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=mqtt.MQTTv5)
client.on_connect = lambda _client, _data, _flags, reason, properties: answers.put((reason, properties))
client.connect("127.0.0.1", int(sys.argv[1]))
client.loop_start()
for connection in (1, 2):
    reason, properties = answers.get(timeout=60)
    assert not reason.is_failure, reason
    assert properties.AssignedClientIdentifier
    point = {"ts": 1700000000 + connection, "connection": connection}
    message = client.publish("devices/a/telemetry", json.dumps(point), qos=1)
    message.wait_for_publish(60)
    assert message.is_published()
client.disconnect()
client.loop_stop()
