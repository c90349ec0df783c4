"""Sends and receives over a WebSocket in each version. Arguments: the port, a token, and for TLS the CA."""

import json
import queue
import sys

from paho.mqtt import client as mqtt

port, token, *authority = sys.argv[1:]
for protocol, path in ((mqtt.MQTTv31, "/mqtt"), (mqtt.MQTTv311, "/"), (mqtt.MQTTv5, "/mqtt")):
    received = queue.Queue()
    client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, protocol=protocol, userdata=received, transport="websockets")
    client.on_message = lambda _client, inbox, message: inbox.put(message.payload.decode())
    client.ws_set_options(path=path)
    client.username_pw_set("paho", token)
    if authority:
        client.tls_set(authority[0])
    client.connect("127.0.0.1", int(port))
    client.loop_start()
    topic = f"devices/{protocol.name}/telemetry"
    client.subscribe(topic, qos=1)
    # Sizes for each of a frame's three forms of length.
    payloads = [json.dumps({"ts": 1700000000 + n, "n": n}) + " " * (n**3 // 3 if n % 9 == 0 else 0) for n in range(100)]
    for message in [client.publish(topic, payload, qos=n % 3) for n, payload in enumerate(payloads)]:
        message.wait_for_publish(60)
        assert message.is_published()
    assert sorted(received.get(timeout=60) for _ in payloads) == payloads
    client.disconnect()
    client.loop_stop()
