// Reports an ESP32's own temperature every second, over the library PubSubClient. The board needs no clock.
#include <PubSubClient.h>
#include <WiFi.h>
#include <esp_timer.h>
#include <saltline_micro.h>

#define DEVICE "thermometer-1"

static WiFiClient network;
static PubSubClient mqtt(network);
static saltline_client client;
static uint8_t buffer[4096];

// millis() would wrap after 49 days.
static uint64_t uptime_ms() { return esp_timer_get_time() / 1000; }

void setup() {
  WiFi.begin("network", "password");
  mqtt.setServer("gateway.local", 1883);
  mqtt.setBufferSize(sizeof buffer);
  mqtt.setCallback(
      [](char *, byte *receipt, unsigned length) { saltline_receive(&client, uptime_ms(), receipt, length); });

  saltline_config config = {};
  config.buffer = buffer;
  config.buffer_bytes = sizeof buffer;
  config.boot_id = (uint64_t)esp_random() << 32 | esp_random();
  saltline_open(&client, &config);
}

void loop() {
  static uint64_t next_reading = 0;
  if (uptime_ms() >= next_reading) {
    next_reading = uptime_ms() + 1000;
    saltline_metric metrics[] = {saltline_float("temp", temperatureRead())};
    if (saltline_write_now(&client, DEVICE, uptime_ms(), metrics, 1) != SALTLINE_OK) {
      log_w("no room for a reading");
    }
    if (!mqtt.connected() && WiFi.isConnected() && mqtt.connect(DEVICE)) {
      mqtt.subscribe(SALTLINE_RECEIPT_TOPIC DEVICE);
      saltline_resend(&client);
    }
  }
  const uint8_t *message;
  if (size_t length = saltline_poll(&client, uptime_ms(), &message)) {
    mqtt.publish(SALTLINE_BATCH_TOPIC DEVICE, message, length);
  }
  mqtt.loop();
  delay(10);
}
