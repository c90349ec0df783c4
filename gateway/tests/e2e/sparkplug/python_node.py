"""The edge node plant/py. It sends a reading for each line of its input, and then disconnects."""

import sys
import time

import pysparkplug as sp


def metric(name, datatype, value, alias=None):
    return sp.Metric(timestamp=sp.get_current_timestamp(), name=name, datatype=datatype, value=value, alias=alias)


port, password = sys.argv[1:]
metrics = [
    metric("i8", sp.DataType.INT8, -23, 1),
    metric("i16", sp.DataType.INT16, -2, 2),
    metric("u32", sp.DataType.UINT32, 4000000000, 3),
    metric("bits", sp.DataType.BOOLEAN_ARRAY, (False, True)),
    metric("floats", sp.DataType.FLOAT_ARRAY, (0.1, -2.5)),
]
node = sp.EdgeNode("plant", "py", metrics, sp.Client(client_id="py", username="node", password=password))
node.register(sp.Device("pump", [metric("temp", sp.DataType.FLOAT, 21.7, 0)]))
node.connect("127.0.0.1", port=int(port))
for line in sys.stdin:
    node.update_device("pump", [metric("temp", sp.DataType.FLOAT, float(line), 0)])
node.disconnect()
time.sleep(60)
