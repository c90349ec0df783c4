//! `saltline enroll`.

use std::io::{Write as _, stdout};
use std::path::PathBuf;

use anyhow::Context;
use clap::ValueEnum;
use encoding_rs::Encoding;
use saltline_sdk::http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::import::source::Source;
use super::output::pass_through;
use super::tag::Dating;
use super::token::{Admin, as_admin};
use crate::base::csv_text;
use crate::decode::file::{encoding, fleet};
use crate::net::http::WhichTokens;

/// With the most tags, so many still fit in a body.
const DEVICES_PER_REQUEST: usize = 64;

#[derive(clap::Args)]
pub struct Args {
    /// A CSV file with the column device, and a column for each tag; - is standard input
    file: PathBuf,
    /// Which devices get a token. They are printed as CSV, and never shown again
    #[arg(long, default_value = "missing", ignore_case = true)]
    tokens: WhichTokens,
    /// The file's encoding, such as windows-1252 [default: UTF-8, or what its byte order mark says]
    #[arg(long, value_parser = encoding)]
    encoding: Option<&'static Encoding>,
    /// Print what the file holds, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    dating: Dating,
    #[command(flatten)]
    admin: Admin,
}

#[derive(Deserialize)]
struct Answer {
    devices: Vec<Enrolled>,
}

#[derive(Deserialize)]
struct Enrolled {
    device: String,
    token: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let read = || {
        let source = Source::open(&args.file, args.encoding)?;
        fleet::read(&source.sample, source.text(None)?)
    };
    let devices = read().with_context(|| args.file.display().to_string())?;
    let devices =
        Vec::from_iter(devices.iter().map(|(id, tags)| json!({ "device": id, "tags": tags })));
    if args.dry_run {
        return devices
            .iter()
            .try_for_each(|device| pass_through(format!("{device}\n").as_bytes()));
    }
    let which = args.tokens.to_possible_value();
    let params = args.dating.params().with("tokens", which.iter().map(|it| it.get_name()));
    as_admin(args.admin, |client| {
        let (mut made, mut out) = (0, stdout().lock());
        for (number, some) in devices.chunks(DEVICES_PER_REQUEST).enumerate() {
            let request = client.request(Method::POST, &["enrollments"], &params);
            let answer: Answer =
                request.body(Value::from(some).to_string()).json().inspect_err(|_| {
                    if number > 0 {
                        eprintln!(
                            "{} devices are done. Keep the tokens above, and run it again.",
                            number * DEVICES_PER_REQUEST
                        );
                    }
                })?;
            let mut rows = Vec::new();
            for (device, token) in
                answer.devices.iter().filter_map(|it| Some((&it.device, it.token.as_ref()?)))
            {
                rows.extend_from_slice(if made == 0 { b"device,token\n" } else { b"" });
                csv_text::write_tag(device, &mut rows);
                writeln!(rows, ",{}", super::output::printable(token))?;
                made += 1;
            }
            // Not as an I/O error, which for a closed pipe would pass for success.
            out.write_all(&rows)
                .and_then(|()| out.flush())
                .map_err(|error| anyhow::anyhow!("tokens were made, but not printed: {error}"))?;
        }
        eprintln!("Enrolled {} devices, and made {made} tokens.", devices.len());
        if args.tokens == WhichTokens::Missing && made < devices.len() {
            eprintln!("The others have a token already. To give them another, use --tokens all.");
        }
        Ok(())
    })
}
