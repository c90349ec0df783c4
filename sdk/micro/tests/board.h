/* What the program in docs/sdk-micro.md asks of its board, on a host with libmosquitto. */
#include <mosquitto.h>
#include <saltline_micro.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

static struct mosquitto *mqtt;

static uint64_t uptime_ms(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (uint64_t)now.tv_sec * 1000 + (uint64_t)now.tv_nsec / 1000000;
}

static uint64_t random_number(void) {
  uint64_t number;
  return getentropy(&number, sizeof number) ? 0 : number;
}

static void (*handler)(const uint8_t *payload, size_t length);

static void pass_on(struct mosquitto *from, void *context, const struct mosquitto_message *message) {
  (void)from, (void)context;
  handler(message->payload, (size_t)message->payloadlen);
}

static void mqtt_subscribe(const char *topic, void (*handle)(const uint8_t *payload, size_t length)) {
  mosquitto_lib_init();
  mqtt = mosquitto_new(NULL, true, NULL);
  handler = handle;
  mosquitto_message_callback_set(mqtt, pass_on);
  if (mosquitto_connect(mqtt, "127.0.0.1", 1883, 60) || mosquitto_subscribe(mqtt, NULL, topic, 0)) {
    abort();
  }
}

static void mqtt_publish(const char *topic, const uint8_t *payload, size_t length) {
  mosquitto_publish(mqtt, NULL, topic, (int)length, payload, 0, false);
}

static void mqtt_wait(void) { mosquitto_loop(mqtt, 100, 1); }
