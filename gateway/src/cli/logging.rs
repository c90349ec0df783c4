//! The gateway's log, on standard error.

use std::sync::atomic::{AtomicBool, Ordering};

use super::output::printable;

static IS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(clap::Args)]
pub struct Logging {
    /// The least severe messages to log: error, warn, info or debug
    #[arg(long, env = "SALTLINE_LOG", value_name = "LEVEL", default_value = "info")]
    log: tracing::Level,
    /// Log lines of text, or a JSON object a line
    #[arg(
        long,
        env = "SALTLINE_LOG_FORMAT",
        value_name = "FORMAT",
        default_value = "text",
        ignore_case = true
    )]
    log_format: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub fn start(&self) {
        let log = tracing_subscriber::fmt()
            .with_max_level(self.log)
            .with_target(false)
            // Reporting a failure to write the log would panic, if that is a file on a full disk.
            .log_internal_errors(false)
            .with_writer(std::io::stderr);
        if self.log_format == Format::Text {
            return log.init();
        }
        log.json().flatten_event(true).init();
        IS_JSON.store(true, Ordering::Relaxed);
        std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
    }
}

/// Tells why the program ends, in the log's format, so that a collector does not lose the line that matters most.
pub fn report_failure(error: &anyhow::Error) {
    let text = format!("{error:#}");
    let text = crate::base::secret::mask(&text);
    if IS_JSON.load(Ordering::Relaxed) {
        tracing::error!("{text}");
    } else {
        eprintln!("saltline: {}", printable(&text));
    }
}
