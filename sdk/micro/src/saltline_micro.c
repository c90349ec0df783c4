/* docs/wire-and-spool.md has the formats of batches, receipts and the records in flash. */
#include "saltline_micro.h"

#include <string.h>

typedef char double_must_have_64_bits[sizeof(double) == 8 ? 1 : -1];

#define MILLISECOND 1000000u
#define YEAR_2000 946684800000000000
#define SIGN_BIT 0x8000000000000000u
#define MANTISSA_END 1000000000000000
#define CORRECTION_MAX 10000000000u
#define WAIT_MS_MIN 5000u
#define WAIT_MS_MAX 80000u
#define NOWHERE UINT32_MAX

/* ---- Numbers as bytes ---- */

static uint64_t load(const uint8_t *bytes, unsigned length) {
  uint64_t number = 0;
  while (length--) {
    number = number << 8 | bytes[length];
  }
  return number;
}

static uint8_t *store(uint8_t *out, uint64_t number, unsigned length) {
  for (; length--; number >>= 8) {
    *out++ = (uint8_t)number;
  }
  return out;
}

/* LEB128, padded to at least `length` bytes. */
static uint8_t *put_varint(uint8_t *out, uint64_t number, int length) {
  for (; number >= 0x80 || --length > 0; number >>= 7) {
    *out++ = (uint8_t)(number | 0x80);
    length -= number >= 0x80;
  }
  *out++ = (uint8_t)number;
  return out;
}

static uint64_t zigzag(uint64_t number) { return number << 1 ^ (0 - (number >> 63)); }

/* A length or an index, as bincode has it. */
static uint8_t *put_count(uint8_t *out, unsigned count) {
  return count < 251 ? store(out, count, 1) : store(out, count << 8 | 251, 3);
}

static bool is_blank(const uint8_t *bytes, size_t length) {
  while (length && bytes[length - 1] == 0xff) {
    length--;
  }
  return length == 0;
}

static uint32_t crc32(const uint8_t *bytes, size_t length) {
  uint32_t crc = ~0u;
  while (length--) {
    crc ^= *bytes++;
    for (int bit = 0; bit < 8; bit++) {
      crc = crc >> 1 ^ (0xedb88320u & (0 - (crc & 1)));
    }
  }
  return ~crc;
}

/* ---- The low half of XXH3-128, by which a receipt names its batch. For over 16 bytes. ---- */

static const uint8_t SECRET[192] = {
    0xb8, 0xfe, 0x6c, 0x39, 0x23, 0xa4, 0x4b, 0xbe, 0x7c, 0x01, 0x81, 0x2c, 0xf7, 0x21, 0xad, 0x1c, 0xde, 0xd4,
    0x6d, 0xe9, 0x83, 0x90, 0x97, 0xdb, 0x72, 0x40, 0xa4, 0xa4, 0xb7, 0xb3, 0x67, 0x1f, 0xcb, 0x79, 0xe6, 0x4e,
    0xcc, 0xc0, 0xe5, 0x78, 0x82, 0x5a, 0xd0, 0x7d, 0xcc, 0xff, 0x72, 0x21, 0xb8, 0x08, 0x46, 0x74, 0xf7, 0x43,
    0x24, 0x8e, 0xe0, 0x35, 0x90, 0xe6, 0x81, 0x3a, 0x26, 0x4c, 0x3c, 0x28, 0x52, 0xbb, 0x91, 0xc3, 0x00, 0xcb,
    0x88, 0xd0, 0x65, 0x8b, 0x1b, 0x53, 0x2e, 0xa3, 0x71, 0x64, 0x48, 0x97, 0xa2, 0x0d, 0xf9, 0x4e, 0x38, 0x19,
    0xef, 0x46, 0xa9, 0xde, 0xac, 0xd8, 0xa8, 0xfa, 0x76, 0x3f, 0xe3, 0x9c, 0x34, 0x3f, 0xf9, 0xdc, 0xbb, 0xc7,
    0xc7, 0x0b, 0x4f, 0x1d, 0x8a, 0x51, 0xe0, 0x4b, 0xcd, 0xb4, 0x59, 0x31, 0xc8, 0x9f, 0x7e, 0xc9, 0xd9, 0x78,
    0x73, 0x64, 0xea, 0xc5, 0xac, 0x83, 0x34, 0xd3, 0xeb, 0xc3, 0xc5, 0x81, 0xa0, 0xff, 0xfa, 0x13, 0x63, 0xeb,
    0x17, 0x0d, 0xdd, 0x51, 0xb7, 0xf0, 0xda, 0x49, 0xd3, 0x16, 0x55, 0x26, 0x29, 0xd4, 0x68, 0x9e, 0x2b, 0x16,
    0xbe, 0x58, 0x7d, 0x47, 0xa1, 0xfc, 0x8f, 0xf8, 0xb8, 0xd1, 0x7a, 0xd0, 0x31, 0xce, 0x45, 0xcb, 0x3a, 0x8f,
    0x95, 0x16, 0x04, 0x28, 0xaf, 0xd7, 0xfb, 0xca, 0xbb, 0x4b, 0x40, 0x7e};
static const uint64_t LANES[8] = {0xc2b2ae3d,         0x9e3779b185ebca87, 0xc2b2ae3d27d4eb4f, 0x165667b19e3779f9,
                                  0x85ebca77c2b2ae63, 0x85ebca77,         0x27d4eb2f165667c5, 0x9e3779b1};

static uint64_t word(const uint8_t *bytes) { return load(bytes, 8); }

/* The two halves of a product of 128 bits, folded into one. */
static uint64_t fold(uint64_t one, uint64_t other, const uint8_t *secret) {
  one ^= word(secret);
  other ^= word(secret + 8);
  uint64_t low = (one & UINT32_MAX) * (uint32_t)other, middle = (one >> 32) * (uint32_t)other + (low >> 32);
  uint64_t cross = (one & UINT32_MAX) * (other >> 32) + (uint32_t)middle;
  return (cross << 32 | (uint32_t)low) ^ ((one >> 32) * (other >> 32) + (middle >> 32) + (cross >> 32));
}

static uint64_t avalanche(uint64_t hash) {
  hash = (hash ^ hash >> 37) * 0x165667919e3779f9;
  return hash ^ hash >> 32;
}

static void mix(uint64_t *halves, const uint8_t *one, const uint8_t *other, const uint8_t *secret) {
  for (int half = 0; half < 2; half++) {
    const uint8_t *own = half ? other : one, *rest = half ? one : other;
    halves[half] = (halves[half] + fold(word(own), word(own + 8), secret + 16 * half)) ^ (word(rest) + word(rest + 8));
  }
}

static void add_stripe(uint64_t *lanes, const uint8_t *stripe, const uint8_t *secret) {
  for (int lane = 0; lane < 8; lane++) {
    uint64_t value = word(stripe + 8 * lane), keyed = value ^ word(secret + 8 * lane);
    lanes[lane ^ 1] += value;
    lanes[lane] += (keyed & UINT32_MAX) * (keyed >> 32);
  }
}

static uint64_t digest(const uint8_t *bytes, size_t length) {
  const uint8_t *end = bytes + length;
  uint64_t sums[2] = {length * LANES[1], 0};
  if (length <= 128) {
    for (size_t step = (length - 1) / 32 + 1; step--;) {
      mix(sums, bytes + 16 * step, end - 16 * (step + 1), SECRET + 32 * step);
    }
  } else if (length <= 240) {
    for (size_t step = 0; step < length / 32; step++) {
      mix(sums, bytes + 32 * step, bytes + 32 * step + 16, SECRET + 32 * step - (step < 4 ? 0 : 125));
      for (int half = 0; step == 3 && half < 2; half++) {
        sums[half] = avalanche(sums[half]);
      }
    }
    mix(sums, end - 16, end - 32, SECRET + 103);
  } else {
    uint64_t lanes[8];
    memcpy(lanes, LANES, sizeof lanes);
    for (size_t stripe = 0; stripe < (length - 1) / 64; stripe++) {
      add_stripe(lanes, bytes + 64 * stripe, SECRET + 8 * (stripe % 16));
      for (int lane = 0; stripe % 16 == 15 && lane < 8; lane++) {
        lanes[lane] = (lanes[lane] ^ lanes[lane] >> 47 ^ word(SECRET + 128 + 8 * lane)) * LANES[7];
      }
    }
    add_stripe(lanes, end - 64, SECRET + 121);
    for (int lane = 0; lane < 8; lane += 2) {
      sums[0] += fold(lanes[lane], lanes[lane + 1], SECRET + 11 + 8 * lane);
    }
  }
  return avalanche(sums[0] + sums[1]);
}

/* ---- Metrics ---- */

/* The first are the tags of the format. */
enum { TAG_FALSE, TAG_TRUE, TAG_FLOAT, TAG_UINT, TAG_TEXT, TAG_DECIMAL, TAG_DELTA, NO_READING, BAD_VALUE };

static saltline_metric metric(const char *name, uint8_t kind, uint64_t bits) {
  saltline_metric made = {name, NULL, bits, kind, 0};
  return made;
}

static bool has_15_digits(uint64_t mantissa) { return mantissa + (MANTISSA_END - 1) < 2 * MANTISSA_END - 1; }

saltline_metric saltline_decimal(const char *name, int64_t mantissa, uint8_t scale) {
  bool is_exact = scale == 0 || (scale <= 18 && has_15_digits((uint64_t)mantissa));
  saltline_metric made = metric(name, is_exact ? TAG_DECIMAL : BAD_VALUE, (uint64_t)mantissa);
  made.scale = scale;
  return made;
}

saltline_metric saltline_int(const char *name, int64_t value) { return metric(name, TAG_DECIMAL, (uint64_t)value); }

saltline_metric saltline_uint(const char *name, uint64_t value) {
  return metric(name, value & SIGN_BIT ? TAG_UINT : TAG_DECIMAL, value);
}

saltline_metric saltline_bool(const char *name, bool value) { return metric(name, value ? TAG_TRUE : TAG_FALSE, 0); }

saltline_metric saltline_text(const char *name, const char *value) {
  saltline_metric made = metric(name, value ? TAG_TEXT : BAD_VALUE, 0);
  made.text = value;
  return made;
}

saltline_metric saltline_double(const char *name, double value) {
  uint64_t bits;
  memcpy(&bits, &value, sizeof bits);
  return metric(name, (bits >> 52 & 0x7ff) == 0x7ff ? NO_READING : TAG_FLOAT, bits);
}

/* In integers, since a board without an FPU would spend 2 KiB on doubles. */
saltline_metric saltline_float(const char *name, float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  int exponent = (int)(bits >> 23 & 0xff) - 150;
  uint64_t fraction = bits & 0x7fffff, mantissa = fraction | 0x800000;
  if (exponent == 105 || bits == 0) {
    return metric(name, bits ? NO_READING : TAG_DECIMAL, 0);
  }
  /* The float is `rest / unit` of its first digit, and no other float is within `margin` of it. */
  if (exponent >= -56 && exponent <= 33) {
    uint64_t unit = 4, margin = 2, digits = 0;
    int scale = 0;
    *(exponent < 0 ? &unit : &margin) <<= exponent < 0 ? -exponent : exponent;
    uint64_t rest = mantissa * 2 * margin;
    for (; rest >= unit * 10; scale--) {
      unit *= 10;
    }
    for (;; scale++, digits *= 10, rest *= 10, margin *= 10) {
      for (; rest >= unit; rest -= unit) {
        digits++;
      }
      uint64_t ends = ~mantissa & 1;
      bool may_stay = rest < (fraction ? margin : margin / 2) + ends, may_rise = unit - rest < margin + ends;
      if (may_stay || may_rise) {
        digits += may_rise && (!may_stay || 2 * rest + (digits & 1) > unit);
        break;
      }
    }
    for (; scale < 0; scale++) {
      digits *= 10;
    }
    return saltline_decimal(name, bits >> 31 ? -(int64_t)digits : (int64_t)digits, (uint8_t)scale);
  }
  /* Beyond 2e-10 to 1e17, it is widened as it is. */
  if (exponent == -150) {
    for (exponent = fraction ? -149 : -1046; fraction && !(fraction & 0x800000); exponent--) {
      fraction <<= 1;
    }
  }
  uint64_t wide = (uint64_t)(exponent + 1046) << 52 | (fraction & 0x7fffff) << 29;
  return metric(name, TAG_FLOAT, (uint64_t)(bits >> 31) << 63 | wide);
}

/* ---- The open batch ----
 * The first half of the buffer is a list of items: a stream, a length and bytes. Closing sorts them by stream. */

enum { DEVICES, NAMES, SHAPES, SERIES, ORDER, TIMES, COLUMNS, SCALES = 254, MANTISSAS = 255 };
#define ENTRIES_MAX (SCALES - COLUMNS)
#define METRICS_MAX 64

/* The second half holds a closed batch: the header of its record, and its body. */
enum { VERSION = 0, FLAGS = 1, BODY_BYTES = 2, SEQUENCE = 4, BOOT = 8, TIMES_AT = 16, POINTS = 18, BODY_CRC = 20 };
/* A message's header takes the place of the last 27 bytes, from the checksum on. */
enum { HEADER_CRC = 28, START = 32, FREED = 48, BODY = 56 };
/* The body's other fields take no more than the two bytes that their items spend, and these. */
#define BODY_OVERHEAD 24

static size_t half(const saltline_client *client) { return client->config.buffer_bytes / 16 * 8; }

static uint8_t *closed(const saltline_client *client) { return client->config.buffer + half(client); }

static uint8_t *add_item(saltline_client *client, unsigned stream, const void *bytes, size_t length) {
  uint8_t *item = client->config.buffer + client->used;
  if (client->used + 2 + length > half(client) - BODY - BODY_OVERHEAD) {
    client->is_overfull = true;
    return NULL;
  }
  item[0] = (uint8_t)stream;
  item[1] = (uint8_t)length;
  client->used = (uint16_t)(client->used + 2 + length);
  return memcpy(item + 2, bytes, length);
}

static void add_varint(saltline_client *client, unsigned stream, uint64_t number, int length) {
  uint8_t bytes[10];
  add_item(client, stream, bytes, (size_t)(put_varint(bytes, number, length) - bytes));
}

/* The bytes of the item that has this length and starts with `key`, which is added if there is none. */
static uint8_t *find_item(saltline_client *client, unsigned stream, const void *key, size_t key_bytes, size_t length,
                          uint8_t *place) {
  unsigned count = 0;
  uint8_t *item = client->config.buffer, *end = item + client->used;
  while (item < end && !(item[0] == stream && item[1] == length && !memcmp(item + 2, key, key_bytes))) {
    count += item[0] == stream;
    item += 2 + item[1];
  }
  client->is_overfull |= stream < COLUMNS && count >= ENTRIES_MAX;
  *place = (uint8_t)count;
  return item < end ? item + 2 : add_item(client, stream, key, length);
}

static uint8_t intern(saltline_client *client, unsigned stream, const void *key, size_t length) {
  uint8_t place;
  find_item(client, stream, key, length, length, &place);
  return place;
}

/* A number is the change from the series' last one, if the column's scale allows. */
static void add_decimal(saltline_client *client, uint8_t series, uint8_t column, const saltline_metric *value,
                        bool commits) {
  uint8_t key[10] = {column, 0}, unused, scale = value->scale;
  uint8_t *scales = find_item(client, SCALES, key, 1, 2, &unused);
  key[1] = series;
  uint8_t *last = find_item(client, MANTISSAS, key, 2, 10, &unused);
  if (client->is_overfull) {
    return;
  }
  uint64_t mantissa = value->bits;
  for (; scale < scales[1] && has_15_digits(mantissa); scale++) {
    mantissa *= 10;
  }
  if (!has_15_digits(mantissa)) {
    mantissa = value->bits;
    scale = value->scale;
  }
  uint64_t tag = zigzag(mantissa - word(last + 2)) + TAG_DELTA;
  if (scale != scales[1] || tag < TAG_DELTA) {
    uint8_t head[2] = {TAG_DECIMAL, scale};
    add_item(client, COLUMNS + column, head, 2);
    tag = zigzag(mantissa);
  }
  add_varint(client, COLUMNS + column, tag, 0);
  if (commits) {
    scales[1] = scale;
    store(last + 2, mantissa, 8);
  }
}

static void add_value(saltline_client *client, uint8_t column, const saltline_metric *value) {
  uint8_t bytes[9] = {value->kind};
  store(bytes + 1, value->bits, 8);
  add_item(client, COLUMNS + column, bytes, value->kind == TAG_FLOAT || value->kind == TAG_UINT ? 9 : 1);
  if (value->kind == TAG_TEXT) {
    size_t length = strlen(value->text);
    add_varint(client, COLUMNS + column, length, 0);
    for (size_t done = 0; done < length; done += 255) {
      add_item(client, COLUMNS + column, value->text + done, length - done < 255 ? length - done : 255);
    }
  }
}

/* Unless it `commits`, it changes nothing, and only tells whether the point fits. */
static bool add_point(saltline_client *client, const char *device, uint64_t time, const saltline_metric *metrics,
                      size_t count, bool commits) {
  uint16_t used = client->used;
  uint8_t shape[METRICS_MAX], pair[2], width = 0;
  client->is_overfull = false;
  for (size_t at = 0; at < count; at++) {
    if (metrics[at].kind != NO_READING) {
      shape[width++] = intern(client, NAMES, metrics[at].name, strlen(metrics[at].name));
    }
  }
  if (width == 0) {
    return true;
  }
  pair[0] = intern(client, DEVICES, device, strlen(device));
  pair[1] = intern(client, SHAPES, shape, width);
  uint8_t series = intern(client, SERIES, pair, 2);
  add_varint(client, ORDER, zigzag((uint64_t)series - client->last_series), 0);
  /* The first uptime is padded, so that its real time can take its place. */
  add_varint(client, TIMES, zigzag(time - client->last_time), client->points == 0 && time & SIGN_BIT ? 10 : 0);
  for (const uint8_t *column = shape; count--; metrics++) {
    if (metrics->kind == TAG_DECIMAL) {
      add_decimal(client, series, *column++, metrics, commits);
    } else if (metrics->kind != NO_READING) {
      add_value(client, *column++, metrics);
    }
  }
  if (commits) {
    client->points++;
    client->last_series = series;
    client->last_time = time;
    client->has_uptimes = time >> 63;
  } else {
    client->used = used;
  }
  return !client->is_overfull;
}

/* Appends a stream's items, after their number or their length. Returns the number in `count`. */
static uint8_t *put_stream(const saltline_client *client, uint8_t *out, unsigned stream, unsigned *count) {
  const uint8_t *end = client->config.buffer + client->used;
  unsigned bytes = *count = 0;
  for (int copies = 0; copies < 2; copies++) {
    out = copies ? put_count(out, stream < ORDER ? *count : bytes) : out;
    for (const uint8_t *item = client->config.buffer; item < end; item += 2 + item[1]) {
      if (item[0] == stream && copies) {
        out = stream < SERIES ? put_count(out, item[1]) : out;
        out = (uint8_t *)memcpy(out, item + 2, item[1]) + item[1];
      } else if (item[0] == stream) {
        bytes += item[1];
        ++*count;
      }
    }
  }
  return out;
}

/* Gives a batch of uptimes its real times. All but the first are differences. */
static void place(uint8_t *record, uint64_t start) {
  uint8_t *time = record + BODY + load(record + TIMES_AT, 2);
  uint64_t code = 0;
  for (int at = 10; at--;) {
    code = code << 7 | (time[at] & 0x7f);
  }
  put_varint(time, zigzag(start + (~(code >> 1) ^ SIGN_BIT)), 10);
  record[FLAGS] = 0;
}

static void write_record(const saltline_client *client, uint8_t *record) {
  uint8_t *body = record + BODY, *out = put_count(store(body, client->config.backfill, 1), client->points);
  unsigned count, names = 0;
  memset(record, 0, BODY);
  for (unsigned stream = 0; stream < COLUMNS + names; stream++) {
    uint8_t *start = out;
    out = put_stream(client, out, stream, &count);
    names = stream == NAMES ? count : names;
    if (stream == TIMES) {
      store(record + TIMES_AT, (unsigned)(start - body) + (*start < 251 ? 1 : 3), 2);
    }
  }
  memset(out, 0xff, (size_t)(body - out) & 7);
  record[VERSION] = 1;
  record[FLAGS] = client->has_uptimes;
  store(record + BODY_BYTES, (unsigned)(out - body), 2);
  store(record + BOOT, client->config.boot_id, 8);
  store(record + POINTS, client->points, 2);
  if (client->has_uptimes && client->start) {
    place(record, client->start);
  }
}

/* ---- The queue in flash ----
 * Records fill a ring of sectors. A record counts once its header is written, which is after its body. */

static bool read_flash(const saltline_client *client, uint32_t address, void *bytes, size_t length) {
  return client->config.flash->read(client->config.flash->context, address, bytes, length);
}

static bool write_flash(const saltline_client *client, uint32_t address, const void *bytes, size_t length) {
  return client->config.flash->write(client->config.flash->context, address, bytes, length);
}

static uint32_t body_bytes(const uint8_t *record) { return (uint32_t)load(record + BODY_BYTES, 2); }

static uint32_t record_bytes(const uint8_t *record) { return BODY + (body_bytes(record) + 7) / 8 * 8; }

static uint32_t sector_of(const saltline_client *client, uint32_t address) {
  return address - address % client->config.flash->sector_bytes;
}

static uint32_t flash_bytes(const saltline_client *client) {
  return client->config.flash->sector_bytes * client->config.flash->sectors;
}

static bool has_crc(const uint8_t *bytes, size_t length) { return crc32(bytes, length) == load(bytes + length, 4); }

/* Reads the header of the first record from `*address` on, and before `end`. Without one, the address passes `end`. */
static bool find_record(const saltline_client *client, uint32_t *address, uint32_t end, uint8_t *header) {
  while (*address < end) {
    uint32_t left = sector_of(client, *address) + client->config.flash->sector_bytes - *address;
    if (left >= BODY && !read_flash(client, *address % flash_bytes(client), header, BODY)) {
      return false;
    } else if (left < BODY || is_blank(header, BODY)) {
      *address += left;
    } else if (has_crc(header, HEADER_CRC) && record_bytes(header) <= left) {
      break;
    } else {
      *address += 8;
    }
  }
  return true;
}

/* The tail, counted on from the head. */
static uint32_t queue_end(const saltline_client *client) {
  return client->tail + (client->tail <= client->head ? flash_bytes(client) : 0);
}

static saltline_status open_flash(saltline_client *client) {
  uint8_t header[BODY];
  uint32_t freed = 0, oldest = UINT32_MAX, total = flash_bytes(client);
  /* First the newest record, and the newest with a receipt. Then the oldest after that. */
  for (int pass = 0; pass < 2; pass++) {
    for (uint32_t address = 0;; address += record_bytes(header)) {
      if (!find_record(client, &address, total, header)) {
        return SALTLINE_FLASH;
      } else if (address >= total) {
        break;
      } else if (header[VERSION] != 1) {
        return SALTLINE_NEWER_FLASH;
      }
      uint32_t sequence = (uint32_t)load(header + SEQUENCE, 4);
      if (sequence > client->sequence) {
        client->sequence = sequence;
        client->tail = address + record_bytes(header);
      }
      if (sequence > freed && !is_blank(header + FREED, 8)) {
        freed = sequence;
        client->last_freed = address;
      } else if (pass == 1 && sequence > freed && record_bytes(header) > half(client)) {
        return SALTLINE_INVALID;
      } else if (pass == 1 && sequence > freed && sequence < oldest) {
        oldest = sequence;
        client->head = address;
      }
    }
  }
  client->head_sequence = freed + 1;
  /* What a power cut has left of a record cannot be written over. */
  for (uint32_t address = client->tail; address != sector_of(client, address); address += 8) {
    if (!read_flash(client, address, header, 8)) {
      return SALTLINE_FLASH;
    }
    client->tail = is_blank(header, 8) ? client->tail : sector_of(client, address) + client->config.flash->sector_bytes;
  }
  client->tail %= total;
  /* Or a weak random number could pass an earlier boot's uptimes for this one's. */
  client->config.boot_id += client->sequence;
  return SALTLINE_OK;
}

static saltline_status append_to_flash(saltline_client *client, uint8_t *record) {
  const saltline_flash *flash = client->config.flash;
  uint32_t address = client->tail, sector = sector_of(client, address), bytes = record_bytes(record);
  if (address + bytes > sector + flash->sector_bytes) {
    address = sector = (sector + flash->sector_bytes) % flash_bytes(client);
  }
  if (address == sector) {
    /* A half-erased sector could hide the last receipt, and bring back some of the batches before it. */
    bool is_needed = sector_of(client, client->head) == sector || sector_of(client, client->last_freed) == sector;
    if (client->head != NOWHERE && is_needed) {
      return SALTLINE_FULL;
    } else if (!flash->erase(flash->context, sector)) {
      return SALTLINE_FLASH;
    }
  }
  store(record + SEQUENCE, client->sequence + 1, 4);
  store(record + BODY_CRC, crc32(record + BODY, body_bytes(record)), 4);
  store(record + HEADER_CRC, crc32(record, HEADER_CRC), 4);
  client->tail = (sector + flash->sector_bytes) % flash_bytes(client);
  if (!write_flash(client, address + BODY, record + BODY, bytes - BODY)) {
    return SALTLINE_FLASH;
  }
  /* A header that fails may be whole all the same, so its batch counts as queued, and is also kept to be written again.
   */
  client->tail = (address + bytes) % flash_bytes(client);
  client->head = client->head == NOWHERE ? address : client->head;
  client->sequence++;
  return write_flash(client, address, record, START) ? SALTLINE_OK : SALTLINE_FLASH;
}

static bool waits_for_time(const saltline_client *client, const uint8_t *record) {
  return record[FLAGS] && word(record + BOOT) == client->config.boot_id && is_blank(record + START, 16);
}

/* Notes the boot's start in each of its records, before any is sent. */
static bool save_start(const saltline_client *client) {
  uint8_t header[BODY], start[16] = {0};
  store(start, client->start, 8);
  store(start + 8, crc32(start, 8), 4);
  uint32_t end = client->head == NOWHERE ? 0 : queue_end(client);
  for (uint32_t address = client->head; address < end; address += record_bytes(header)) {
    if (!find_record(client, &address, end, header) ||
        (address < end && waits_for_time(client, header) &&
         !write_flash(client, address % flash_bytes(client) + START, start, sizeof start))) {
      return false;
    }
  }
  return true;
}

static void pass_head(saltline_client *client, const uint8_t *record) {
  client->head = (client->head + record_bytes(record)) % flash_bytes(client);
  client->head = client->head == client->tail ? NOWHERE : client->head;
  client->head_sequence = (uint32_t)load(record + SEQUENCE, 4) + 1;
}

/* Reads the oldest intact record that has no receipt. */
static bool load_head(saltline_client *client, uint8_t *record) {
  while (client->head != NOWHERE) {
    uint32_t address = client->head, end = queue_end(client);
    if (!find_record(client, &address, end, record)) {
      return false;
    }
    uint32_t sequence = address < end ? (uint32_t)load(record + SEQUENCE, 4) : client->sequence + 1;
    client->damaged += sequence - client->head_sequence;
    client->head_sequence = sequence;
    client->head = address < end ? address % flash_bytes(client) : NOWHERE;
    if (client->head == NOWHERE || record_bytes(record) > half(client) ||
        !read_flash(client, client->head + BODY, record + BODY, body_bytes(record))) {
      return false;
    }
    if (crc32(record + BODY, body_bytes(record)) == load(record + BODY_CRC, 4)) {
      return true;
    }
    client->damaged++;
    pass_head(client, record);
  }
  return false;
}

/* ---- The client ---- */

enum { NOTHING_SENT, BATCH_SENT, TIME_REQUEST_SENT };

saltline_status saltline_open(saltline_client *client, const saltline_config *config) {
  const saltline_flash *flash = config->flash;
  memset(client, 0, sizeof *client);
  client->config = *config;
  client->config.batch_ms = config->batch_ms ? config->batch_ms : 10000;
  client->config.time_tolerance_ms = config->time_tolerance_ms ? config->time_tolerance_ms : 1000;
  client->head = client->last_freed = NOWHERE;
  if (!config->buffer || config->buffer_bytes < 256 || config->buffer_bytes > UINT16_MAX || !config->boot_id ||
      (flash && (flash->sectors < 3 || flash->sector_bytes % 8 || flash->sector_bytes < half(client)))) {
    return SALTLINE_INVALID;
  }
  saltline_status status = flash ? open_flash(client) : SALTLINE_OK;
  client->is_open = status == SALTLINE_OK;
  return status;
}

saltline_status saltline_sync(saltline_client *client) {
  if (client->points == 0) {
    return SALTLINE_OK;
  } else if (client->has_closed) {
    return SALTLINE_FULL;
  }
  write_record(client, closed(client));
  saltline_status status = client->config.flash ? append_to_flash(client, closed(client)) : SALTLINE_OK;
  if (status == SALTLINE_OK) {
    memset(closed(client) + START, 0xff, BODY - START);
    client->has_closed = !client->config.flash;
    client->used = client->points = client->last_series = 0;
    client->close_at = client->last_time = 0;
  }
  return status;
}

/* The gateway could read nothing of a batch that holds a text which is not. */
static bool is_utf8(const char *text) {
  for (const uint8_t *at = (const uint8_t *)text; *at;) {
    uint32_t code = *at++;
    int more = code < 0x80 ? 0 : code < 0xe0 ? 1 : code < 0xf0 ? 2 : 3, left = more;
    if (more && (code < 0xc2 || code > 0xf4)) {
      return false;
    }
    for (code &= 0x3fu >> more; left && (*at & 0xc0) == 0x80; left--) {
      code = code << 6 | (*at++ & 0x3f);
    }
    if (left || (more > 1 && code < (more == 2 ? 0x800 : 0x10000)) || code > 0x10ffff || code >> 11 == 0x1b) {
      return false;
    }
  }
  return true;
}

static bool is_name(const char *name) { return name && *name && strlen(name) <= 255 && is_utf8(name); }

static saltline_status add(saltline_client *client, const char *device, uint64_t time, const saltline_metric *metrics,
                           size_t count) {
  bool is_valid = client->is_open && is_name(device) && count > 0 && count <= METRICS_MAX;
  for (size_t at = 0; is_valid && at < count; at++) {
    is_valid = is_name(metrics[at].name) && metrics[at].kind != BAD_VALUE &&
               (metrics[at].kind != TAG_TEXT || is_utf8(metrics[at].text));
    for (size_t other = 0; is_valid && other < at; other++) {
      is_valid = strcmp(metrics[at].name, metrics[other].name) != 0;
    }
  }
  /* A batch has uptimes or real times, and not both. */
  while (is_valid && ((client->points && client->has_uptimes != time >> 63) ||
                      !add_point(client, device, time, metrics, count, false))) {
    is_valid = client->points > 0;
    saltline_status status = saltline_sync(client);
    if (status != SALTLINE_OK) {
      return status;
    }
  }
  return is_valid && add_point(client, device, time, metrics, count, true) ? SALTLINE_OK : SALTLINE_INVALID;
}

saltline_status saltline_write_point(saltline_client *client, const char *device_id, int64_t time_ns,
                                     const saltline_metric *metrics, size_t count) {
  bool is_valid = time_ns >= (client->config.backfill ? 0 : YEAR_2000) && time_ns < INT64_MAX;
  return is_valid ? add(client, device_id, (uint64_t)time_ns, metrics, count) : SALTLINE_INVALID;
}

saltline_status saltline_write_now(saltline_client *client, const char *device_id, uint64_t uptime_ms,
                                   const saltline_metric *metrics, size_t count) {
  /* Two points in one millisecond stay two. */
  uint64_t uptime = uptime_ms * MILLISECOND, before = client->last_uptime;
  client->last_uptime = before - uptime < MILLISECOND ? before + 1 : uptime;
  saltline_status status = add(client, device_id, SIGN_BIT | client->last_uptime, metrics, count);
  if (status == SALTLINE_OK && client->points == 1) {
    /* A correction takes effect between batches, and a small one never puts a point before the last. */
    uint64_t back = client->start - client->corrected_start, room = (client->last_uptime - before) / 2;
    client->start -= back > room && back < CORRECTION_MAX ? room : back;
  }
  return status;
}

saltline_status saltline_set_time(saltline_client *client, uint64_t uptime_ms, int64_t time_ns) {
  if (!client->is_open || time_ns < YEAR_2000) {
    return SALTLINE_INVALID;
  }
  client->corrected_start = (uint64_t)time_ns - uptime_ms * MILLISECOND;
  if (client->start) {
    return SALTLINE_OK;
  }
  client->start = client->corrected_start;
  if (client->has_closed && closed(client)[FLAGS]) {
    place(closed(client), client->start);
  }
  return client->config.flash && !save_start(client) ? SALTLINE_FLASH : SALTLINE_OK;
}

/* The oldest closed batch, with its real times, unless its boot has ended without them. */
static uint8_t *next_record(saltline_client *client) {
  uint8_t *record = closed(client);
  if (client->config.flash ? !load_head(client, record) : !client->has_closed) {
    return NULL;
  }
  if (waits_for_time(client, record)) {
    if (!client->start || !save_start(client)) {
      return NULL;
    }
    place(record, client->start);
  } else if (record[FLAGS] && has_crc(record + START, 8)) {
    place(record, word(record + START));
  }
  return record;
}

/* Puts the message's header before a body, which becomes a zstd frame of one raw block. */
static uint8_t *put_header(saltline_client *client, uint8_t *body, size_t length, uint64_t boot) {
  uint8_t *message = body - (length < 256 ? 18 : 19) - (boot ? 8 : 0), *out = store(message, boot ? 2 : 1, 1);
  /* "SAME" keeps a batch that is refused again out of the reject log. */
  uint64_t nonce = client->config.boot_id + ++client->nonce;
  out = store(out, client->is_retry ? 0x454d415300000000 | (uint32_t)nonce : nonce, 8);
  out = store(store(out, boot, boot ? 8 : 0), 0xfd2fb528, 4);
  out = length < 256 ? store(out, length << 8 | 0x20, 2) : store(out, (length - 256) << 8 | 0x60, 3);
  store(out, length << 3 | 1, 3);
  return message;
}

size_t saltline_poll(saltline_client *client, uint64_t uptime_ms, const uint8_t **message) {
  if (client->points && client->close_at == 0) {
    client->close_at = uptime_ms + client->config.batch_ms;
  } else if (client->points && client->close_at <= uptime_ms) {
    (void)saltline_sync(client);
  }
  if (!client->is_open || uptime_ms < client->send_at) {
    return 0;
  }
  /* A boot that stamps points asks for the time with every message. */
  uint64_t boot = client->last_uptime ? client->config.boot_id : 0;
  uint8_t *record = next_record(client), *body = client->time_request + sizeof client->time_request - 8;
  size_t length = 8;
  if (record) {
    body = record + BODY;
    length = body_bytes(record);
    boot = record[FLAGS] ? word(record + BOOT) : boot;
    client->sent_points = (uint16_t)load(record + POINTS, 2);
  } else if (!boot || client->start) {
    return 0;
  }
  client->in_flight = record ? BATCH_SENT : TIME_REQUEST_SENT;
  *message = put_header(client, body, length, boot);
  length += (size_t)(body - *message);
  client->digest = digest(*message, length);
  client->wait_ms = client->wait_ms ? client->wait_ms << (client->wait_ms < WAIT_MS_MAX) : WAIT_MS_MIN;
  client->sent_at = uptime_ms;
  /* Spread out, so that boards that failed together do not try again together. */
  client->send_at = uptime_ms + client->wait_ms + (uint32_t)client->digest % (client->wait_ms / 4);
  return length;
}

typedef struct {
  const uint8_t *next, *end;
  bool is_cut_short;
} reader;

static const uint8_t *take(reader *from, uint32_t length) {
  from->is_cut_short |= length > (size_t)(from->end - from->next);
  from->next += from->is_cut_short ? 0 : length;
  return from->is_cut_short ? NULL : from->next - length;
}

static uint32_t take_count(reader *from) {
  const uint8_t *bytes = take(from, 1);
  unsigned length = !bytes || *bytes < 251 ? 1 : *bytes == 251 ? 2 : 4;
  bytes = length > 1 ? take(from, length) : bytes;
  return bytes ? (uint32_t)load(bytes, length) : 0;
}

/* Counts the points that were not stored. */
static saltline_status read_refusals(saltline_client *client, reader *from, uint32_t *unstored) {
  saltline_status status = SALTLINE_OK;
  for (uint32_t causes = take_count(from); causes-- && !from->is_cut_short;) {
    uint32_t is_permanent = take_count(from), length = take_count(from);
    const uint8_t *code = take(from, length);
    if (code && status != SALTLINE_REFUSED) {
      memset(client->code, 0, sizeof client->code);
      memcpy(client->code, code, length < sizeof client->code ? length : sizeof client->code - 1);
      /* One wrong time must not hold up all later batches, and the reject log has its point. */
      status = is_permanent || !strcmp(client->code, "time_in_future") ? SALTLINE_REJECTED : SALTLINE_REFUSED;
    }
    take(from, take_count(from));
  }
  for (uint32_t runs = take_count(from); runs-- && !from->is_cut_short; take_count(from)) {
    uint32_t first = take_count(from), end = take_count(from);
    *unstored += (end < client->sent_points ? end : client->sent_points) - first;
  }
  /* A client's buffer may have cut the receipt short, and what is missing could be a refusal. */
  return from->is_cut_short ? SALTLINE_STALE : status;
}

saltline_status saltline_receive(saltline_client *client, uint64_t uptime_ms, const uint8_t *receipt, size_t length) {
  reader from = {receipt, receipt + length, false};
  uint32_t version = take_count(&from), unstored = 0;
  const uint8_t *time = take(&from, version == 2 ? 8 : 0), *answered = take(&from, 16);
  bool is_ours = answered && client->in_flight && (version == 1 || version == 2);
  for (int at = 0; is_ours && at < 8; at++) {
    is_ours = answered[15 - at] == (uint8_t)(client->digest >> 8 * at);
  }
  saltline_status status = is_ours ? read_refusals(client, &from, &unstored) : SALTLINE_STALE;
  if (status == SALTLINE_STALE) {
    return status;
  }
  /* The gateway read its clock during the round trip. A start that agrees with that stays as it is. */
  uint64_t took = uptime_ms - client->sent_at, earliest = version == 2 ? word(time) - uptime_ms * MILLISECOND : 0;
  if (version == 2 && took * 5 <= (uint64_t)client->config.time_tolerance_ms * 8 &&
      client->corrected_start + MILLISECOND - earliest > (took + 2) * MILLISECOND) {
    (void)saltline_set_time(client, uptime_ms, (int64_t)(word(time) + took * (MILLISECOND / 2)));
  }
  bool is_batch = client->in_flight == BATCH_SENT;
  client->in_flight = NOTHING_SENT;
  client->is_retry = status == SALTLINE_REFUSED;
  if (client->is_retry) {
    return status;
  } else if (!is_batch && !client->start) {
    strcpy(client->code, "no_time");
    return SALTLINE_REFUSED;
  }
  if (is_batch && client->config.flash) {
    static const uint8_t MARK[8] = {0};
    uint8_t header[BODY];
    if (!read_flash(client, client->head, header, BODY) ||
        (is_blank(header + FREED, 8) && !write_flash(client, client->head + FREED, MARK, sizeof MARK))) {
      return SALTLINE_FLASH;
    }
    client->last_freed = client->head;
    pass_head(client, header);
  }
  if (is_batch) {
    client->has_closed = false;
    client->stored += client->sent_points - unstored;
    client->rejected += unstored;
  }
  saltline_resend(client);
  return status;
}

void saltline_resend(saltline_client *client) { client->send_at = client->wait_ms = 0; }

bool saltline_is_drained(const saltline_client *client) {
  return client->points == 0 && !client->has_closed && client->head == NOWHERE;
}
