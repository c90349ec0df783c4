//! Decoding a message from the reject log as it would be decoded if it arrived today, at its old time.

use percent_encoding::percent_decode_str;
use saltline_engine::{Error, Write};

use super::{Admission, Intake, Verdict, json, line, route, run_decoder};
use crate::access::Rights;
use crate::gateway::Gateway;
use crate::rejects::{Origin, Reject};
use crate::tags::StagedTags;
use crate::time;

pub struct Decoded {
    pub write: Write,
    /// Device, key and value.
    pub tags: Vec<(String, String, String)>,
    pub verdict: Verdict,
}

impl Intake<'_> {
    /// `None` if the reject does not hold a whole message.
    pub async fn decode_again(
        gateway: &Gateway,
        reject: &Reject,
    ) -> Result<Option<Decoded>, Error> {
        let Reject { topic, payload, .. } = reject;
        // Its sender's, never those of the admin who replays it.
        let rights = reject.rights.as_ref().unwrap_or(Rights::ALL);
        let decode = |decoder: &dyn Fn(&mut Admission<'_>)| {
            let mut write = Write { arrival: reject.at, ..Write::default() };
            let mut tags = StagedTags::new(&gateway.tags, time::now());
            let mut admission = Admission::new(&gateway.settings, &mut write.points, reject.at)
                .with_tags(&mut tags);
            admission.rights = rights;
            admission.backfill = reject.backfill;
            admission.oldest_kept = gateway.retention.oldest_kept(time::now());
            admission.quotas = Some(&gateway.quotas);
            run_decoder(payload, || decoder(&mut admission));
            let verdict = admission.finish();
            Decoded { write, tags: tags.into_set(), verdict }
        };
        Ok(match reject.origin {
            Origin::Unread => None,
            Origin::Mqtt => {
                Some(decode(&|admission| drop(route::decode(topic, payload, admission))))
            }
            Origin::Http => match line::Request::from_topic(topic) {
                Some(request) => {
                    let options = request.options(gateway, rights).await?;
                    Some(decode(&|admission| line::decode(payload, options.clone(), admission)))
                }
                None => device_in_request(topic)
                    .map(|device| decode(&|admission| json::decode(&device, payload, admission))),
            },
        })
    }
}

/// The reject's own `device` will not do: an id that is too long is cut short there.
fn device_in_request(request: &str) -> Option<String> {
    let encoded = request.strip_prefix("POST /api/v1/devices/")?.strip_suffix("/points")?;
    Some(percent_decode_str(encoded).decode_utf8().ok()?.into())
}
