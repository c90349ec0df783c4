//! Writes one point and reads it back.
//!
//! Usage: `quickstart [MQTT_URL [HTTP_URL]]`

use std::time::Duration;

use chrono::{DateTime, Utc};
use saltline_sdk::{Client, Reader};

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let mqtt_url = arguments.next().unwrap_or("mqtt://localhost:1883".into());
    let http_url = arguments.next().unwrap_or("http://localhost:8183".into());

    let client = Client::open(mqtt_url, "spool")?;
    client.write_point("boiler-1", Utc::now(), [("temp", 71.5), ("bar", 1.8)])?;
    client.flush(Duration::from_secs(5)).await?;

    for point in Reader::new(http_url)?.last_hour("boiler-1").await? {
        println!("{} {:?}", DateTime::<Utc>::from(point.time), point.metrics);
    }
    Ok(())
}
