//! The program at the top of `docs/sdk.md`.

use saltline_sdk::{Client, Reader};
use std::time::Duration;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let client = Client::open("mqtt://localhost:1883", "spool")?; // works while the gateway is down
    client.write_now("boiler-1", [("temp", 71.5), ("bar", 1.8)])?;
    client.flush_blocking(Duration::from_secs(5))?; // Ok only once the gateway has stored it
    println!("{:?}", Reader::new("http://localhost:8183")?.last_hour_blocking("boiler-1")?);
    Ok(())
}
