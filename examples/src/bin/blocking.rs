//! A device's main loop, with no async runtime. Stop the gateway while it runs: nothing is lost.
//!
//! Usage: `blocking [MQTT_URL [READINGS]]`

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use saltline_sdk::{Client, Error, metrics};

fn main() -> anyhow::Result<()> {
    let mut arguments = std::env::args().skip(1);
    let url = arguments.next().unwrap_or("mqtt://localhost:1883".into());
    let readings: u32 = arguments.next().map_or(Ok(100), |count| count.parse())?;

    let client =
        Client::builder(url).on_refusal(|point| eprintln!("not stored: {point}")).open("spool")?;
    println!("{} points were left from the last run", client.recovery().points);

    for reading in 0..readings {
        let bar = f64::from(180 + reading % 20) / 100.0;
        let metrics =
            metrics! { "bar" => bar, "strokes" => reading, "running" => true, "mode" => "eco" };
        client.write_point("pump-1", SystemTime::now(), metrics)?;
        sleep(Duration::from_millis(100));
    }

    match client.flush_blocking(Duration::from_secs(5)) {
        Ok(()) => println!("{} points stored", client.stats().stored),
        Err(error @ Error::Timeout { .. }) => println!("{error}; the next run sends them"),
        Err(error) => return Err(error.into()),
    }
    Ok(())
}
