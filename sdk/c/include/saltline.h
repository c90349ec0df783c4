/* Write sensor readings to a Saltline gateway without losing them.
 *
 * Texts are UTF-8, end with a zero byte, and are copied before a call returns. Any number of threads may share a client.
 * This file is generated from the Rust source beside it: `cargo test --workspace --lib header` writes it again. */

#ifndef SALTLINE_H
#define SALTLINE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// How a call ended. `saltline_error` explains all but `SALTLINE_OK`.
typedef enum saltline_status {
  SALTLINE_OK = 0,
  // An argument or a setting is not valid, or the client was opened before a `fork`.
  SALTLINE_MISUSE,
  // The point is not valid, and was not written.
  SALTLINE_INVALID_POINT,
  // The spool is at its cap, and the point was not written.
  SALTLINE_SPOOL_FULL,
  // Another client has the spool folder open.
  SALTLINE_SPOOL_LOCKED,
  // The spool cannot be read or written. An open client keeps trying.
  SALTLINE_DISK,
  // A flush ran out of time. The client keeps trying.
  SALTLINE_TIMEOUT,
  // The gateway refuses points for now. The client keeps trying them.
  SALTLINE_REFUSED,
  // Points are invalid for good. The gateway's reject log has them.
  SALTLINE_REJECTED,
  // Points were dropped from a full spool, or lost to damage.
  SALTLINE_LOST,
  // A fault in the library.
  SALTLINE_INTERNAL,
} saltline_status;

// Writes points to a gateway, through a spool folder that holds them until they are stored.
typedef struct saltline_client saltline_client;

// Takes a command's JSON, on a thread of the library's. It returns whether it has carried the command out: if not, that
// comes again with the next connection. It may call the client, but not close it.
typedef bool (*saltline_on_command)(void *context, const char *device_id, const char *json);

// Start from `{0}`: zero and `NULL` mean the default.
typedef struct saltline_options {
  // The access token. With a `user`, the password for a broker.
  const char *token;
  const char *user;
  // Lets the token go to another machine over `mqtt://`.
  bool allow_plaintext;
  // A PEM file of the authorities to trust at `mqtts://` addresses. The default is the system's.
  const char *ca_file;
  // PEM files of a certificate to show in place of a token.
  const char *certificate_file;
  const char *key_file;
  // The default is a new random one at each open.
  const char *client_id;
  // Allows times before 2000.
  bool backfill;
  // The default is 256 MiB.
  uint64_t spool_bytes_max;
  // How long a write waits for room in a full spool.
  uint32_t wait_when_full_ms;
  // Makes room there by dropping the oldest points.
  bool drop_oldest;
  // The longest that a point stays in memory only. The default is one second.
  uint32_t sync_interval_ms;
  // How often batches are sent. The default is at each sync.
  uint32_t send_interval_ms;
  // How far the times of `saltline_write_now` may be off. The default is one second.
  uint32_t time_tolerance_ms;
  // The system clock counts as right for an hour after this file was touched. The default is systemd-timesyncd's.
  const char *clock_synced_file;
  // The device whose commands go to `on_command`, with `context`.
  const char *command_device_id;
  saltline_on_command on_command;
  void *context;
} saltline_options;

// A name and a value, as the functions below make them. It borrows its texts.
typedef struct saltline_metric {
  const char *name;
  uint32_t kind;
  uint64_t bits;
  const char *text;
} saltline_metric;

// Where a client's points are, counted since it was opened.
typedef struct saltline_stats {
  uint64_t queued;
  uint64_t refused;
  uint64_t stored;
  uint64_t rejected;
  uint64_t superseded;
  uint64_t discarded;
  uint64_t dropped;
  uint64_t lost;
  uint64_t spool_bytes;
  // Bytes of the spool that failed their checksums when it was opened.
  uint64_t damaged_bytes;
  bool connected;
} saltline_stats;

// Takes a point's device and time.
typedef void (*saltline_on_point)(void *context, const char *device_id, int64_t time_ns);

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Opens a client, also while the gateway is down. `url` is `mqtt://HOST:PORT` or `mqtts://HOST:PORT`, and `options` may
// be `NULL`. After a failure, `*client` is `NULL`.
enum saltline_status saltline_open(struct saltline_client **client,
                                   const char *url,
                                   const char *spool_folder,
                                   const struct saltline_options *options);

// Queues a point, whose time is in nanoseconds since 1970. It does not wait for the network.
enum saltline_status saltline_write_point(const struct saltline_client *client,
                                          const char *device_id,
                                          int64_t time_ns,
                                          const struct saltline_metric *metrics,
                                          size_t count);

// Queues a point for this moment, and gives it the right time even if the system clock is wrong.
enum saltline_status saltline_write_now(const struct saltline_client *client,
                                        const char *device_id,
                                        const struct saltline_metric *metrics,
                                        size_t count);

// Sends everything now, and succeeds only once the gateway has stored all that was written since the last flush.
enum saltline_status saltline_flush(const struct saltline_client *client, uint32_t timeout_ms);

// Returns once all that was written would survive a power cut. It does not wait for the gateway.
enum saltline_status saltline_sync(const struct saltline_client *client);

// Fills in the counters.
enum saltline_status saltline_get_stats(const struct saltline_client *client, struct saltline_stats *stats);

// Calls `visit` for up to `limit` of the points that the gateway refuses for now.
enum saltline_status saltline_list_refused(const struct saltline_client *client,
                                           size_t limit,
                                           saltline_on_point visit,
                                           void *context);

// Gives up on the refused points from `from_ns` to `to_ns`, both included: those of a device, or with `NULL` of all.
enum saltline_status saltline_discard_refused(const struct saltline_client *client,
                                              const char *device_id,
                                              int64_t from_ns,
                                              int64_t to_ns);

// Syncs the spool and frees the client, which no other thread may be using. What is unsent waits for the next client of
// that folder. It does nothing with `NULL`, or in the child of a `fork`.
enum saltline_status saltline_close(struct saltline_client *client);

// NaN and the infinities are no reading, and are left out.
struct saltline_metric saltline_double(const char *name, double value);

// The number that it prints as: `21.3f` is stored as 21.3.
struct saltline_metric saltline_float(const char *name, float value);

// A whole number.
struct saltline_metric saltline_int(const char *name, int64_t value);

// A whole number that may be above `INT64_MAX`.
struct saltline_metric saltline_uint(const char *name, uint64_t value);

// True or false.
struct saltline_metric saltline_bool(const char *name, bool value);

// Text, which stays text even when it looks like a number.
struct saltline_metric saltline_text(const char *name, const char *value);

// Why this thread's last failed call failed. The text lasts until its next failure.
const char *saltline_error(void);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* SALTLINE_H */
