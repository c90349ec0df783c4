//! The MQTT topics of batches, receipts and commands.

/// A client publishes its batches on this, followed by its id.
pub const BATCH_TOPIC_PREFIX: &str = "saltline/v1/batch/";
/// The gateway publishes receipts on this, followed by the client's id.
pub const RECEIPT_TOPIC_PREFIX: &str = "saltline/v1/receipt/";
/// The filter that matches every client's batches.
pub const BATCH_TOPIC_FILTER: &str = "saltline/v1/batch/+";
/// The MQTT 5 user property that holds a command's id.
pub const COMMAND_ID_PROPERTY: &str = "command-id";

/// The topic of a device's commands.
pub fn command_topic(device: &str) -> String {
    format!("devices/{device}/commands")
}

/// Whether `device` can be part of a topic.
pub fn has_command_topic(device: &str) -> bool {
    !device.contains(['+', '#'])
}

/// The topic of a client's batches.
pub fn batch_topic(client: &str) -> String {
    [BATCH_TOPIC_PREFIX, client].concat()
}

/// The topic of a client's receipts.
pub fn receipt_topic(client: &str) -> String {
    [RECEIPT_TOPIC_PREFIX, client].concat()
}

/// The client whose batch topic this is, if it is one.
pub fn batch_topic_client(topic: &str) -> Option<&str> {
    topic.strip_prefix(BATCH_TOPIC_PREFIX).filter(|client| is_client_id(client))
}

/// Whether `client` can be the last level of a topic.
pub fn is_client_id(client: &str) -> bool {
    !client.is_empty() && !client.contains(['/', '+', '#', '\0'])
}
