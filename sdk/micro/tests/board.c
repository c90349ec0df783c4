/* Runs on the host and on an emulated Cortex-M3: the golden bytes, and a power cut at every byte of the flash. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../src/saltline_micro.c"

#define CHECK(condition)                                                                                               \
  if (!(condition)) {                                                                                                  \
    printf("line %d, cut %ld: %s\n", __LINE__, cut, #condition);                                                       \
    exit(1);                                                                                                           \
  }
#define SECOND 1000000000LL
#define START_TIME (1700000000 * SECOND)
#define SECTOR 256
#define BATCHES 20

static long cut = -1;
static saltline_client client;
static uint8_t buffer[1024];

static size_t from_hex(const char *hex, uint8_t *out) {
  size_t length = 0;
  for (; hex[2 * length]; length++) {
    char digits[3] = {hex[2 * length], hex[2 * length + 1], 0};
    out[length] = (uint8_t)strtoul(digits, NULL, 16);
  }
  return length;
}

/* GOLDEN_BATCH and GOLDEN_RECEIPT are the lines of sdk/tests/golden.txt, which the Rust SDK's tests read too. */
static void test_golden_bytes(void) {
  saltline_config config = {.buffer = buffer, .buffer_bytes = sizeof buffer, .boot_id = 6, .backfill = true};
  saltline_metric first[] = {saltline_float("t", 71.5f), saltline_bool("on", true)};
  saltline_metric second[] = {saltline_decimal("t", 714, 1), saltline_bool("on", false)};
  saltline_metric others[] = {saltline_text("t", "hi"), saltline_uint("t", UINT64_MAX),
                              saltline_double("t", 0.1 + 0.2)};
  CHECK(!saltline_open(&client, &config));
  CHECK(!saltline_write_point(&client, "a", 1000, first, 2) && !saltline_write_point(&client, "a", 2000, second, 2));
  for (int at = 0; at < 3; at++) {
    CHECK(!saltline_write_point(&client, "b", at ? 1999 : 2000, others + at, 1));
  }
  const uint8_t *message;
  uint8_t golden[128];
  CHECK(!saltline_sync(&client));
  size_t length = saltline_poll(&client, 0, &message);
  CHECK(length == from_hex(GOLDEN_BATCH, golden) && !memcmp(message, golden, length));

  length = from_hex(GOLDEN_RECEIPT, golden);
  for (size_t part = 0; part < length; part++) {
    CHECK(saltline_receive(&client, 0, golden, part) == SALTLINE_STALE && !saltline_is_drained(&client));
  }
  CHECK(saltline_receive(&client, 0, golden, length) == SALTLINE_REJECTED && saltline_is_drained(&client));
  CHECK(client.stored == 3 && client.rejected == 2 && !strcmp(client.code, "c"));
}

static void test_bad_texts_and_a_failed_open_take_no_point(void) {
  static const char *const BAD[] = {"\xb0", "\xc3", "\xc0\x80", "\xe0\x9f\x80", "\xed\xa0\x80", "\xf4\x90\x80\x80"};
  saltline_config config = {.buffer = buffer, .buffer_bytes = 128, .boot_id = 1};
  saltline_metric text = saltline_text("t", "\xc2\xb0 \xe0\xa0\x80 \xef\xbf\xbd \xf4\x8f\xbf\xbf");
  CHECK(saltline_open(&client, &config) && saltline_write_now(&client, "a", 0, &text, 1));
  config.buffer_bytes = sizeof buffer;
  CHECK(!saltline_open(&client, &config) && !saltline_write_now(&client, "a", 0, &text, 1));
  for (size_t at = 0; at < sizeof BAD / sizeof *BAD; at++) {
    text = saltline_text("t", BAD[at]);
    CHECK(saltline_write_now(&client, "a", 0, &text, 1) == SALTLINE_INVALID);
  }
}

static uint8_t chip[4 * SECTOR];
/* How many more bytes change before the power goes. */
static long power;

static bool read_chip(void *context, uint32_t address, void *bytes, size_t length) {
  (void)context;
  CHECK(address + length <= sizeof chip);
  memcpy(bytes, chip + address, length);
  return power != 0;
}

static bool write_chip(void *context, uint32_t address, const void *bytes, size_t length) {
  (void)context;
  CHECK(address % 8 == 0 && length % 8 == 0 && (power == 0 || is_blank(chip + address, length)));
  for (size_t at = 0; at < length && power != 0; at++, power--) {
    chip[address + at] = ((const uint8_t *)bytes)[at];
  }
  return power != 0;
}

/* In no order, as a real chip. */
static bool erase_chip(void *context, uint32_t address) {
  (void)context;
  for (uint32_t step = 0; step < SECTOR && power != 0; step++, power--) {
    chip[address + (cut % 2 ? step * 77 % SECTOR : SECTOR - 1 - step)] = 0xff;
  }
  return power != 0;
}

/* What a gateway has got: each batch's time, or -1 for an uptime, and the last batch. */
static int64_t times[BATCHES];
static int last;

/* Answers the next message, if there is one. Each batch holds one point, whose value is its number. */
static bool answer(uint64_t uptime_ms, int64_t start) {
  const uint8_t *message;
  saltline_resend(&client);
  size_t length = saltline_poll(&client, uptime_ms, &message);
  if (length == 0 || power == 0) {
    return false;
  }
  const uint8_t *body = message + (message[0] == 2 ? 26 : 18);
  if (body[1] > 0) {
    int number = (message[length - 1] - TAG_DELTA) / 2;
    uint64_t code = 0;
    for (int at = 10; at--;) {
      code = code << 7 | (body[17 + at] & 0x7f);
    }
    int64_t time = code & 1 ? -1 : (int64_t)(code >> 1);
    /* A batch may come again, but with the same time, and never after a later one. */
    CHECK(number >= last && number < BATCHES && (!times[number] || times[number] == time));
    CHECK(time == -1 ||
          (time > START_TIME + number * SECOND - SECOND / 2 && time < START_TIME + number * SECOND + SECOND / 2));
    times[last = number] = time;
  }
  uint8_t receipt[27] = {2};
  store(receipt + 1, (uint64_t)start + uptime_ms * MILLISECOND + (unsigned)rand() % 100 * MILLISECOND, 8);
  for (int at = 0; at < 8; at++) {
    receipt[24 - at] = (uint8_t)(digest(message, length) >> 8 * at);
  }
  saltline_receive(&client, uptime_ms, receipt, sizeof receipt);
  return true;
}

/* Writes from batch `first` on, until the power goes. Returns the first that it has not tried. */
static int boot(int first, bool *is_synced) {
  static const saltline_flash flash = {read_chip, write_chip, erase_chip, NULL, SECTOR, 4};
  /* The same id at every boot, as from a poor source of random numbers. */
  saltline_config config = {.buffer = buffer, .buffer_bytes = 2 * SECTOR, .boot_id = 1, .flash = &flash};
  CHECK(!saltline_open(&client, &config) || power == 0);
  int number = first;
  uint64_t uptime_ms = 0;
  for (; number < BATCHES && power != 0; number++) {
    saltline_metric value = saltline_int("n", number);
    uptime_ms = 1000u * (unsigned)(number - first + 1);
    CHECK(!saltline_write_now(&client, "a", uptime_ms, &value, 1));
    saltline_status status;
    /* The gateway is away until the flash is full. */
    while ((status = saltline_sync(&client)) == SALTLINE_FULL && answer(uptime_ms, START_TIME + (first - 1) * SECOND)) {
    }
    CHECK(status == SALTLINE_OK || power == 0);
    is_synced[number] = status == SALTLINE_OK;
  }
  while (answer(uptime_ms, START_TIME + (first - 1) * SECOND)) {
  }
  return number;
}

static void test_a_power_cut_at_every_byte(void) {
  int unplaced = 0;
  for (bool was_cut = true; was_cut;) {
    bool is_synced[BATCHES] = {false};
    memset(chip, cut % 3 ? 0xff : 0x5a, sizeof chip);
    memset(times, 0, sizeof times);
    last = 0;
    power = ++cut;
    int next = boot(0, is_synced);
    was_cut = power == 0;
    /* A second cut, soon after the first. */
    power = 1 + cut * 7 % 400;
    next = boot(next, is_synced);
    power = -1;
    boot(next, is_synced);
    CHECK(saltline_is_drained(&client) && client.damaged == 0);
    for (int number = 0; number < BATCHES; number++) {
      CHECK(times[number] || !is_synced[number]);
      CHECK(times[number] > 0 || was_cut);
      unplaced += times[number] < 0;
    }
  }
  CHECK(cut > 3000 && unplaced > 1000);
}

static void test_a_flipped_bit_costs_one_batch_and_is_counted(void) {
  static const saltline_flash flash = {read_chip, write_chip, erase_chip, NULL, SECTOR, 4};
  saltline_config config = {.buffer = buffer, .buffer_bytes = 2 * SECTOR, .boot_id = 1, .flash = &flash};
  for (cut = 0; cut < 2; cut++) {
    memset(chip, 0xff, sizeof chip);
    memset(times, 0, sizeof times);
    last = 0;
    CHECK(!saltline_open(&client, &config));
    for (int number = 0; number < 3; number++) {
      saltline_metric value = saltline_int("n", number);
      CHECK(!saltline_write_now(&client, "a", 1, &value, 1) && !saltline_sync(&client));
    }
    chip[cut ? BODY + 3 : SEQUENCE] ^= 4;
    CHECK(!saltline_open(&client, &config));
    while (answer(0, START_TIME)) {
    }
    CHECK(client.damaged == 1 && !times[0] && times[1] && times[2]);
  }
}

int main(void) {
  test_golden_bytes();
  test_bad_texts_and_a_failed_open_take_no_point();
  test_a_power_cut_at_every_byte();
  test_a_flipped_bit_costs_one_batch_and_is_counted();
  printf("passed, with a client of %u bytes\n", (unsigned)sizeof client);
  /* A board has nothing to return to. */
  exit(0);
}
