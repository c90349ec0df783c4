/* Saltline for microcontrollers: batches of points, which are kept until the gateway's receipt says they are stored.
 *
 * It uses no heap, no clock and no network. The program gives it a buffer and the uptime, publishes what
 * saltline_poll returns, and hands it the receipts. Call it from one task at a time. */
#ifndef SALTLINE_MICRO_H
#define SALTLINE_MICRO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Each is followed by the MQTT client id. */
#define SALTLINE_BATCH_TOPIC "saltline/v1/batch/"
#define SALTLINE_RECEIPT_TOPIC "saltline/v1/receipt/"

typedef enum {
  SALTLINE_OK = 0,
  /* An empty, overlong or repeated name, a text that is not UTF-8, over 64 metrics, a time before 2000, a point too
   * large for the buffer, or a bad setting. */
  SALTLINE_INVALID,
  /* No room until a receipt comes. The point was not written. */
  SALTLINE_FULL,
  /* A flash hook failed. Nothing is lost, and the call can be repeated. */
  SALTLINE_FLASH,
  /* A later release has written to the flash. */
  SALTLINE_NEWER_FLASH,
  /* The receipt is unreadable, or answers an earlier attempt. */
  SALTLINE_STALE,
  /* The gateway refuses the batch for now, as for a quota or missing rights. It is kept and sent again. With the
   * code "no_time", its receipt took too long to tell the time. */
  SALTLINE_REFUSED,
  /* The batch is freed, but some of its points went to the gateway's reject log. */
  SALTLINE_REJECTED
} saltline_status;

/* NOR flash, whose erased bytes are 0xff. Each hook returns true once it has finished without a fault.
 * Writes are aligned to 8 bytes and a multiple of 8 long, and no byte is written twice between two erases. */
typedef struct {
  bool (*read)(void *context, uint32_t address, void *bytes, size_t length);
  bool (*write)(void *context, uint32_t address, const void *bytes, size_t length);
  bool (*erase)(void *context, uint32_t sector_address);
  void *context;
  /* At least half the buffer, and a multiple of 8. */
  uint32_t sector_bytes;
  /* At least 3. */
  uint32_t sectors;
} saltline_flash;

/* Start from {0}. */
typedef struct {
  /* 256 to 65,535 bytes. Half gathers points, and half holds the message. */
  uint8_t *buffer;
  size_t buffer_bytes;
  /* A new random number at each boot, and not 0. It must change whenever the uptime starts again. */
  uint64_t boot_id;
  /* Without it, one closed batch waits in the buffer, and a reset loses the points that have no receipt. */
  const saltline_flash *flash;
  /* How long saltline_poll lets a batch gather points. The default is 10 s. */
  uint32_t batch_ms;
  /* How far the time that it learns from the gateway may be off. The default is 1 s. */
  uint32_t time_tolerance_ms;
  /* Allows times before 2000. */
  bool backfill;
} saltline_config;

/* A name and a value, as the functions below make them. Its texts are copied by the write. */
typedef struct {
  const char *name;
  const char *text;
  uint64_t bits;
  uint8_t kind, scale;
} saltline_metric;

/* The program may read the first four fields. */
typedef struct {
  /* Points, since saltline_open. */
  uint32_t stored, rejected;
  /* Batches that failed their checksum in flash. */
  uint32_t damaged;
  /* Why the gateway last did not store a point, such as "not_authorized". */
  char code[24];

  saltline_config config;
  /* In nanoseconds. `start` is the real time of uptime 0, or 0 while that is unknown. */
  uint64_t start, corrected_start, last_uptime, last_time;
  /* In milliseconds of uptime. */
  uint64_t close_at, sent_at, send_at;
  uint64_t digest;
  uint32_t nonce, wait_ms;
  /* In flash: the oldest waiting record, the last with a receipt, and where the next goes. */
  uint32_t head, last_freed, tail, sequence, head_sequence;
  uint16_t used, points, last_series, sent_points;
  uint8_t in_flight;
  bool is_open, has_uptimes, has_closed, is_overfull, is_retry;
  uint8_t time_request[36];
} saltline_client;

/* The number that it prints as: 21.3f is stored as 21.3. NaN and the infinities are no reading, and are left out. */
saltline_metric saltline_float(const char *name, float value);
saltline_metric saltline_double(const char *name, double value);
/* mantissa / 10^scale, such as 2137 and 2 for 21.37. With a scale from 1 to 18, it has at most 15 digits. */
saltline_metric saltline_decimal(const char *name, int64_t mantissa, uint8_t scale);
saltline_metric saltline_int(const char *name, int64_t value);
saltline_metric saltline_uint(const char *name, uint64_t value);
saltline_metric saltline_bool(const char *name, bool value);
saltline_metric saltline_text(const char *name, const char *value);

/* Finds the batches that wait in flash. The buffer must be as large as the one that they were made in. After a
 * failure, every write is refused until it is opened again. */
saltline_status saltline_open(saltline_client *client, const saltline_config *config);

/* Adds a point, whose time is in nanoseconds since 1970. */
saltline_status saltline_write_point(saltline_client *client, const char *device_id, int64_t time_ns,
                                     const saltline_metric *metrics, size_t count);

/* Adds a point for this moment. It gets its real time once that is known. The uptime must never wrap. */
saltline_status saltline_write_now(saltline_client *client, const char *device_id, uint64_t uptime_ms,
                                   const saltline_metric *metrics, size_t count);

/* Closes the open batch. With flash, its points then survive a power cut. */
saltline_status saltline_sync(saltline_client *client);

/* Call it about once a second, also while offline. If a message is due, it returns its length and points `message` at
 * it. Publish that before the next call to this library. */
size_t saltline_poll(saltline_client *client, uint64_t uptime_ms, const uint8_t **message);

/* Takes a message from the receipt topic, which should be handed over as soon as it arrives. */
saltline_status saltline_receive(saltline_client *client, uint64_t uptime_ms, const uint8_t *receipt, size_t length);

/* For a new connection: the next poll sends without waiting. */
void saltline_resend(saltline_client *client);

/* For a board that has the time from NTP, GPS or a clock chip. Otherwise the gateway is asked. */
saltline_status saltline_set_time(saltline_client *client, uint64_t uptime_ms, int64_t time_ns);

/* Whether every point has its receipt, so that the board can sleep. */
bool saltline_is_drained(const saltline_client *client);

#ifdef __cplusplus
}
#endif

#endif
