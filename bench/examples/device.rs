//! A small device program, whose size, memory and wake-ups `saltline-bench scale` measures.

use std::error::Error;
use std::time::Duration;

use saltline_sdk::{Client, Timestamp};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, url, spool] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: device URL SPOOL".into());
    };
    let client = Client::open(url, spool)?;
    let now = Timestamp::now();
    for age in (0..3600u32).rev() {
        let readings = [("temp", 70.0 + f64::from(age % 50) / 10.0), ("bar", 1.8)];
        client.write_point("boiler-1", now - Duration::from_secs(age.into()), readings)?;
    }
    client.flush_blocking(Duration::from_secs(60))?;
    println!("stored");
    std::thread::sleep(Duration::from_secs(60));
    Ok(())
}
