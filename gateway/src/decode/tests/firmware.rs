//! The built-in rules, with invented messages.

use super::check;

#[test]
fn tasmota() {
    check(
        "",
        r#"
    tele/pump/SENSOR | {"Time":"2025-10-26T02:30:58","BME280":{"Temperature":nan,"Pressure": 998.1}} | pump 2025-10-26T01:30:58Z BME280.Pressure=998.1
    tele/pump/SENSOR | {"Time":"2025-06-01T12:00:00","A":1} | !invalid_time
    tele/pump/SENSOR | {"Time":"2025-06-01T12:00:00+02:00","DS18B20":{"Id":"0012"}} | pump 2025-06-01T10:00:00Z DS18B20.Id="0012"
    tele/pump/SENSOR | {"Time":"2025-06-01T12:00:00","Epoch":1748772000,"A":[1,2]} | pump 2025-06-01T10:00:00Z A.0=1 A.1=2
    tele/pump/SENSOR | {"Time":1748772000,"A":1} | pump 2025-06-01T10:00:00Z A=1
    tele/pump/SENSOR | {"Time":"1970-01-01T00:00:12+00:00","A":1} | pump now A=1
    tele/pump/SENSOR | {"Time":"2031-01-01T00:00:00Z","A":1} | !time_in_future
    tele/pump/SENSOR | {"Time": | !invalid_json
    barn/pump/tele/STATE | {"POWER":"ON","Wifi":{"Signal":-70}} | barn/pump now POWER="ON" Wifi.Signal=-70
    tele/zb/SENSOR | {"ZbReceived":{"door":{"Device":"0x1","Contact":1},"0x2":{"Power":0}}} | door now Contact=1; 0x2 now Power=0
    stat/pump/POWER2 | OFF | pump now POWER2="OFF"
    stat/pump/POWER | ON | pump now POWER="ON"
    stat/pump/RESULT | {"Button2":{"Action":"DOUBLE"}} | pump now Button2.Action="DOUBLE"
    stat/pump/RESULT | {"Shutter1":{"Position":40}} | pump now Shutter1.Position=40
    stat/pump/RESULT | {"TelePeriod":300} |
    stat/pump/BUTTON1 | {"ACTION":"HOLD"} | pump now BUTTON1.ACTION="HOLD"
    stat/pump/STATUS8 | {"StatusSNS":{"Time":"2025-06-01T10:00:00Z","ENERGY":{"Power":7}}} | pump 2025-06-01T10:00:00Z ENERGY.Power=7
    pump/stat/STATUS10 | {"StatusSNS":{"Time":"1970-01-01T00:00:12","ANALOG":{"A0":3}}} | pump now ANALOG.A0=3
    stat/pump/STATUS10 | {"StatusSNS":{}} |
    stat/pump/STATUS2 | {"StatusFWR":{"Version":"14.1.0"}} |
    tele/pump/LWT | Offline |
    tele/pump/INFO2 | {"Info2":{"Hostname":"pump"}} |
    cmnd/pump/Backlog | Power 1; Delay 5 |
    tasmota/discovery/020000AB/sensors | {"sn":{}} |
    "#,
    );
}

#[test]
fn local_times_count_once_a_zone_is_set() {
    check(
        "timezone = 'Europe/Berlin'",
        r#"
    tele/pump/SENSOR | {"Time":"2025-06-01T12:00:00","A":1} | pump 2025-06-01T10:00:00Z A=1
    tele/pump/SENSOR | {"Time":"2025-10-26T02:30:00","A":1} | pump 2025-10-26T01:30:00Z A=1
    tele/pump/SENSOR | {"Time":"1970-01-01T00:00:12","A":1} | pump now A=1
    rtl_433/pi/events | {"time":"2025-06-01 12:00:00","model":"M","rain_mm":2} | M 2025-06-01T10:00:00Z rain_mm=2
    "#,
    );
}

#[test]
fn zigbee2mqtt() {
    check(
        "",
        r#"
    zigbee2mqtt/loft/east window | {"contact":false,"color":{"x":0.3},"tamper":null} | loft/east window now contact=false color.x=0.3
    zigbee2mqtt/plug | {"power":3,"last_seen":1748772000123,"device":{"model":"P"}} | plug 2025-06-01T10:00:00.123Z power=3
    zigbee2mqtt/plug | {"time":1748772000} | plug now time=1748772000
    zigbee2mqtt/plug | |
    zigbee2mqtt/loft/lamp/set/brightness | 120 |
    zigbee2mqtt/plug/get | {"state":""} |
    zigbee2mqtt/plug/availability | online |
    zigbee2mqtt/remote/action | single |
    zigbee2mqtt/bridge/response/device/rename | {"status":"ok"} |
    zigbee2mqtt/plug/power | 3 | !no_rule
    zigbee2mqtt/hall/light/left/state | ON | !no_rule
    "#,
    );
}

#[test]
fn esphome() {
    check(
        "",
        r#"
    well/sensor/depth/state | 3.20 | well now depth=3.2
    well/sensor/depth/state | NaN |
    well/sensor/depth/state | None |
    well/sensor/version/state | 2025.6.1 | well now version="2025.6.1"
    well/sensor/esphome_version/state | 2024.10 | well now esphome_version="2024.10"
    well/sensor/firmware/state | 1.20 | well now firmware="1.20"
    well/sensor/conversion_loss/state | 3.50 | well now conversion_loss=3.5
    well/sensor/tag/state | 12E3 | well now tag="12E3"
    well/sensor/label/state | 2024.10 | well now label="2024.10"
    well/sensor/grid_power/state | 2024.10 | well now grid_power=2024.1
    well/text_sensor/code/state | 1.10 | well now text_sensor.code="1.10"
    farm/well/switch/pump/state | ON | farm/well now switch.pump=true
    farm/well/sensor/pump/state | 4 | farm/well now pump=4
    well/select/mode/state | None | well now select.mode="None"
    well/text/label/state | 1.10 | well now text.label="1.10"
    well/number/limit/state | 1.10 | well now number.limit=1.1
    well/light/lamp/state | {"state":"ON","brightness":80} | well now light.lamp.state="ON" light.lamp.brightness=80
    well/climate/hut/target_temperature/state | 5 | well now climate.hut.target_temperature=5
    well/switch/pump/command | TOGGLE |
    well/status | offline |
    well/debug | [D][sensor:094]: 'depth': Sending state |
    esphome/discover/well | {"ip":"192.0.2.9"} |
    homeassistant/sensor/well/depth/config | {"name":"Depth"} |
    well/status | {"depth":3} | !no_rule
    well/debug | 17 | !no_rule
    "#,
    );
}

#[test]
fn shelly() {
    check(
        "",
        r#"
    shellies/shellyem-A1/emeter/1/power | -310.5 | shellyem-A1 now emeter.1.power=-310.5
    shellies/shelly1-B2/relay/0 | off | shelly1-B2 now relay.0=false
    shellies/shelly1-B2/relay/0 | overpower | shelly1-B2 now relay.0="overpower"
    shellies/shelly1-B2/input_event/0 | {"event":"S","event_cnt":4} | shelly1-B2 now input_event.0.event="S" input_event.0.event_cnt=4
    shellies/shelly1-B2/relay/0/command | toggle |
    shellies/shelly1-B2/info | {"lux":{"value":4}} | shelly1-B2 now info.lux.value=4
    shellies/shelly1-B2/online | false |
    shellies/command | announce |
    hall/em/events/rpc | {"method":"NotifyStatus","params":{"ts":1748772000.05,"em1:0":{"id":0,"act_power":9}}} | hall/em 2025-06-01T10:00:00.05Z em1:0.act_power=9
    ht/events/rpc | {"method":"NotifyFullStatus","params":{"ts":1.92,"temperature:0":{"id":0,"tC":null,"tF":50}}} | ht now temperature:0.tF=50
    i4/events/rpc | {"method":"NotifyEvent","params":{"events":[{"component":"input:1","event":"long_push","ts":1748772000}]}} | i4 2025-06-01T10:00:00Z input:1.event.long_push=true
    i4/events/rpc | {"method":"NotifyEvent","params":{"events":[{"component":"input:1","event":"btn_up","ts":1748772000},{"component":"input:1","event":"single_push","ts":1748772000}]}} | i4 2025-06-01T10:00:00Z input:1.event.btn_up=true; i4 2025-06-01T10:00:00Z input:1.event.single_push=true
    i4/events/rpc | {"method":"NotifyEvent","params":{"events":[{"component":"script:1","event":"ble","data":{"t":4.5},"ts":1748772000}]}} | i4 2025-06-01T10:00:00Z script:1.event.ble.data.t=4.5 script:1.event.ble=true
    pro/status/number:200 | {"value":21.5,"source":"rpc"} | pro now number:200.value=21.5 number:200.source="rpc"
    pro/status/boolean:201 | {"value":false} | pro now boolean:201.value=false
    shellies/plus/status/cover:0 | {"id":0,"current_pos":40} | shellies/plus now cover:0.current_pos=40
    ht/status/wifi | {"sta_ip":null,"rssi":-60} | ht now wifi.rssi=-60
    ht/status/cloud | {"connected":false} |
    ht/rpc | {"id":1,"src":"app","method":"Switch.Set"} |
    ht/command/switch:0 | on |
    shellyproem50-0a/online | true |
    hall/shellyproem50-0a/online | false |
    plant/pump/online | true | !no_rule
    boiler/status/flow | {"litres":3} | !no_rule
    "#,
    );
}

#[test]
fn rtl_433() {
    check(
        "",
        r#"
    rtl_433/pi/events | {"time":"2025-10-25 21:30:59","model":"Acme-T","id":9,"channel":"B","temperature_C":1.50,"mic":"CRC"} | Acme-T-B-9 2025-10-26T01:30:59Z temperature_C=1.5
    rtl_433/pi/events | {"time":"2025-06-01T12:00:00+0200","model":"Acme-T","id":"0a","battery_ok":0.5} | Acme-T-0a 2025-06-01T10:00:00Z battery_ok=0.5
    rtl_433/pi/events | {"time":"@0.26s","model":"Acme-R","channel":1,"rain_mm":4} | Acme-R-1 now rain_mm=4
    rtl_433/pi/events | {"rain_mm":4} | !invalid_device
    rtl_433/pi/devices/Acme-T/B/9/temperature_C | 1.5 | Acme-T-B-9 now temperature_C=1.5
    rtl_433/pi/devices/Acme-T/0a/battery_ok | 1 | Acme-T-0a now battery_ok=1
    rtl_433/pi/devices/Acme-R/rain_mm | 4 | Acme-R now rain_mm=4
    rtl_433/pi/devices/TPMS/Acme/f1/pressure_PSI | 33 | Acme-f1 now pressure_PSI=33
    rtl_433/pi/devices/Acme-T/B/9/id | 9 |
    rtl_433/pi/events | {"time":"2025-06-01 12:00:00","src":"SDR","lvl":4,"msg":"Tuned"} |
    rtl_433/pi/availability | online |
    rtl_433/pi/states | {"frames":{"count":3}} |
    "#,
    );
}

#[test]
fn the_things_stack() {
    check(
        "",
        r#"
    v3/bees@ttn/devices/hive-2/up | {"received_at":"2025-06-01T10:00:00.000000007Z","uplink_message":{"decoded_payload":{"kg":41.5,"rssi":0},"rx_metadata":[{"rssi":-101}]}} | hive-2 2025-06-01T10:00:00.000000007Z kg=41.5 rssi=0 lora.rssi=-101
    v3/bees/devices/hive-3/up | {"received_at":"2025-06-01T10:00:00Z","uplink_message":{"frm_payload":"AQI="}} | hive-3 2025-06-01T10:00:00Z lora.payload="AQI="
    v3/bees/devices/hive-3/location/solved | {"location_solved":{"location":{"latitude":4.5}}} | hive-3 now location.latitude=4.5
    v3/bees/devices/hive-3/join | {"join_accept":{}} |
    v3/bees/devices/hive-3/down/push | {"downlinks":[]} |
    "#,
    );
}

#[test]
fn chirpstack() {
    check(
        "",
        r#"
    application/7/device/0a01/event/up | {"time":"2025-06-01T10:00:00+00:00","object":{"gps":{"lat":4.0}},"rxInfo":[{"snr":-2.5}]} | 0a01 2025-06-01T10:00:00Z gps.lat=4 lora.snr=-2.5
    application/7/device/0a01/event/up | {"data":"AQI=","object":null} | 0a01 now lora.payload="AQI="
    application/7/device/0a01/event/status | {"deduplicationId":"d","deviceInfo":{"devEui":"0a01"},"margin":6} | 0a01 now margin=6
    application/7/device/0a01/event/log | {"level":"ERROR"} |
    application/7/device/0a01/command/down | {"fPort":1} |
    eu868/gateway/0b02/event/stats | binary |
    "#,
    );
}

#[test]
fn thingsboard_gateway() {
    check(
        "",
        r#"
    v1/gateway/telemetry | {"Kiln A":[{"ts":1748772000000,"values":{"t":900}}],"Kiln B":[{"t":20}]} | Kiln A 2025-06-01T10:00:00Z t=900; Kiln B now t=20
    v1/gateway/telemetry | {"Kiln A":[{"ts":12,"values":{"t":1}},{"t":2}]} | Kiln A now t=2; !time_too_old
    v1/gateway/attributes | {"Kiln A":{"limit":950,"fw":"1.10"}} | Kiln A now attributes.limit=950 attributes.fw="1.10"
    v1/gateway/attributes | {"device":"Kiln A","data":{"limit":900}} |
    v1/gateway/disconnect | {"device":"Kiln A"} |
    v1/gateway/attributes/request | {"id":1} |
    "#,
    );
}
