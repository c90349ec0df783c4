//! The flags that say which times to read.

#[derive(clap::Args)]
pub struct Period {
    /// How far back to look, such as 15m or 7d [default: 1h]
    #[arg(long, value_name = "DURATION", conflicts_with = "from")]
    last: Option<String>,
    /// The earliest time, as RFC 3339 or an epoch number; 0 is the beginning
    #[arg(long, value_name = "TIME")]
    from: Option<String>,
    /// The time to stop before
    #[arg(long, value_name = "TIME")]
    to: Option<String>,
}

impl Period {
    pub fn has_start(&self) -> bool {
        self.last.is_some() || self.from.is_some()
    }

    pub fn query(&self) -> [(&str, Option<&str>); 3] {
        [("last", self.last.as_deref()), ("from", self.from.as_deref()), ("to", self.to.as_deref())]
    }
}
