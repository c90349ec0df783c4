//! Fixed limits on input. `docs/limits.md` lists them all, with those that are settings.

use std::time::Duration;

/// The largest MQTT packet or JSON body that a setting can allow: a reject keeps it whole, in one catalog value.
pub const MESSAGE_BYTES_MAX: usize = 8 << 20;
/// What one message may grow to once its names are spelled out.
pub const DECODED_BYTES_MAX: usize = 64 << 20;
/// Above this size, decoding takes long enough to hold up other connections.
pub const LARGE_MESSAGE_BYTES: usize = 1 << 20;
pub const JSON_DEPTH_MAX: usize = 32;
/// Values in one point, or in a message that a rule picks its points from.
pub const JSON_VALUES_MAX: usize = 1 << 20;
/// A message's points times its top-level keys, among which each point may look for its device or time.
pub const RULE_LOOKUPS_MAX: usize = 100_000_000;
/// Sparkplug templates within templates.
pub const TEMPLATE_DEPTH_MAX: usize = 32;
/// The names that a Sparkplug birth declares, and 100 bytes for each. It is kept in one catalog value.
pub const BIRTH_BYTES_MAX: usize = 8 << 20;
/// The same, for an edge node and all its devices.
pub const NODE_BIRTHS_BYTES_MAX: usize = 64 << 20;
/// Between two requests for one node's births.
pub const REBIRTH_WAIT_MIN: Duration = Duration::from_secs(5);
pub const REBIRTH_WAIT_MAX: Duration = Duration::from_secs(300);
/// How much of a message over the size limit goes to the reject log.
pub const OVERSIZED_HEAD_BYTES: usize = 1024;
/// A body of line protocol, before and after gzip.
pub const LINE_BODY_BYTES_MAX: usize = 32 << 20;
pub const LINE_TAGS_MAX: usize = 256;
/// A line's measurement and tags, as in InfluxDB.
pub const LINE_SERIES_BYTES_MAX: usize = 64 << 10;
/// One row of a file to import.
pub const IMPORT_ROW_BYTES_MAX: usize = 4 << 20;
/// The names in a table or JSON file to import. What the first pass learns of each stays in memory.
pub const IMPORT_METRICS_MAX: usize = 250_000;
/// The values of one row group of a Parquet file to import, in memory.
pub const IMPORT_ROW_GROUP_BYTES_MAX: usize = 256 << 20;

/// What a client may send before it is accepted: a will, a name and a password fit.
pub const CONNECT_BYTES_MAX: u32 = 80 << 10;
/// How long a TLS handshake, a CONNECT or a request's headers may take.
pub const HANDSHAKE_TIME_MAX: Duration = Duration::from_secs(10);
/// Longer than the usual clients keep an unused connection, so that it is they who close it.
pub const HTTP_IDLE_TIME_MAX: Duration = Duration::from_secs(120);
/// The largest packet that MQTT can express. A frame is never held whole.
pub const WEBSOCKET_FRAME_BYTES_MAX: u64 = 268_435_460;
pub const FILTERS_PER_CLIENT_MAX: usize = 1000;
pub const FILTER_LEVELS_MAX: usize = 256;
/// What may wait in memory for one subscriber. Beyond it, it misses messages at QoS 0, and the others go to its queue.
pub const SUBSCRIBER_BACKLOG_BYTES_MAX: usize = 16 << 20;
/// The messages at QoS 1 and 2 that an MQTT 5 client is told it may have in flight.
pub const RECEIVE_MAXIMUM: u16 = 1024;
/// The large retained and queued messages that are being sent. Other subscribers wait for theirs.
pub const LARGE_PAGES_BYTES_MAX: usize = 64 << 20;
/// What is sent to one subscriber ahead of its acknowledgements.
pub const UNACKNOWLEDGED_MAX: usize = 1024;
pub const UNACKNOWLEDGED_BYTES_MAX: usize = 256 << 10;
/// In each direction of a connection.
pub const TOPIC_ALIASES_MAX: u16 = 64;
pub const TOPIC_ALIAS_BYTES_MAX: usize = 80 << 10;
/// The memory of all persistent sessions and their filters.
pub const SESSIONS_BYTES_MAX: usize = 2 << 30;

/// Entries in one page of a list.
pub const PAGE_MAX: usize = 10_000;
/// A page of devices ends early once it holds about this much, so that it and its text fit in a step.
pub const PAGE_BYTES_MAX: usize = QUERY_STEP_BYTES / 4;

pub const LIVE_READERS_MAX: usize = 1000;
/// Stored points that may wait for one live reader. It is told of those that it misses beyond.
pub const LIVE_BACKLOG_BYTES_MAX: usize = 4 << 20;

/// Tags that one request sets, selects by or groups by.
pub const TAGS_MAX: usize = 100;
/// The earlier values that one tag of a device keeps.
pub const TAG_CHANGES_MAX: usize = 1000;
/// The devices of one aggregate whose tags have changed since its start.
pub const RETAGGED_DEVICES_MAX: usize = 100_000;
pub const REPAIRED_DEVICES_MAX: usize = 1_000_000;
/// In one request.
pub const ENROLLED_DEVICES_MAX: usize = 1000;
pub const TAGS_BODY_BYTES_MAX: usize = 256 << 10;

pub const BOARDS_MAX: usize = 100;
pub const BOARD_PANELS_MAX: usize = 12;
pub const BOARD_BYTES_MAX: usize = 16 << 10;

pub const COMMAND_BYTES_MAX: usize = 64 << 10;
/// A device's commands. Those that have ended make room for new ones.
pub const DEVICE_COMMANDS_MAX: usize = 1000;
pub const DEVICE_COMMANDS_BYTES_MAX: u64 = 4 << 20;
/// The pending commands of all devices.
pub const COMMANDS_BYTES_MAX: u64 = 1 << 30;
/// How long a command is listed after it was delivered or has expired.
pub const COMMAND_HISTORY_TIME: Duration = Duration::from_secs(7 * 86_400);

pub const ALERTS_MAX: usize = 1000;
pub const ALERT_NAME_BYTES_MAX: usize = 64;
/// One alert, as JSON.
pub const ALERT_BYTES_MAX: usize = 64 << 10;
/// Those that are resolved. Older ones are erased, with their unsent notices.
pub const INCIDENTS_MAX: usize = 100_000;
/// The characters of a text that an incident keeps as its value.
pub const INCIDENT_TEXT_MAX: usize = 256;

/// The memory that all queries share.
pub const QUERY_BYTES_MAX: usize = 256 << 20;
/// What a query waits for before each step of its work. It is the same for all, so they go in turn.
pub const QUERY_STEP_BYTES: usize = 16 << 20;
/// In a series whose gaps are filled, or whose values hold.
pub const FILLED_BUCKETS_MAX: u64 = 1_000_000;
/// In one aggregate. The same goes for its conditions.
pub const FUNCTIONS_MAX: usize = 128;
pub const AGGREGATES_MAX: usize = 256;
/// The others wait for their turn.
pub const AGGREGATES_COMPUTING_MAX: usize = 8;
/// Queries of points and lists. The others wait for their turn.
pub const QUERIES_MAX: usize = 64;
/// How long a request waits for its turn, or for room for its body.
pub const QUEUE_WAIT_MAX: Duration = Duration::from_secs(30);

/// While others wait for memory, a client that holds some must send this much in each period.
pub const RATE_BYTES_MIN: usize = 64 << 10;
pub const RATE_PERIOD: Duration = Duration::from_secs(2);
/// While queries wait for their turn, how long an HTTP client may need for [`STALL_BYTES`] of its answer.
pub const STALL_WHILE_QUERIES_WAIT_MAX: Duration = Duration::from_secs(5);
pub const STALL_BYTES: usize = 160 << 10;

/// The statements of an InfluxQL request. Its parameters may be as long again.
pub const INFLUXQL_TEXT_BYTES_MAX: usize = 256 << 10;
pub const INFLUXQL_STATEMENTS_MAX: usize = 1000;
/// Brackets, calls, operators and subqueries within each other. A chain of `AND` or `OR` is one level.
pub const INFLUXQL_DEPTH_MAX: usize = 48;
pub const INFLUXQL_NAME_BYTES_MAX: usize = 1024;
/// Once wildcards are spelled out.
pub const INFLUXQL_COLUMNS_MAX: usize = 10_000;
/// The part of the memory for queries that one request may take.
pub const INFLUXQL_BYTES_MAX: usize = 112 << 20;
/// The others wait for their turn.
pub const INFLUXQL_REQUESTS_MAX: usize = 6;
/// In one request, apart from plain lists of values.
pub const REGEXES_MAX: usize = 64;
/// Once compiled: this, and so many times its text.
pub const REGEX_BYTES_MAX: usize = 128 << 10;
pub const REGEX_GROWTH_MAX: usize = 96;
pub const SERIES_INDEX_BYTES_MAX: usize = 1 << 30;
/// Past this, the index is not kept until InfluxQL is first used.
pub const UNUSED_SERIES_INDEX_BYTES_MAX: usize = 128 << 20;
