//! Taking rejects out of the log at an admin's word. What was stored of their messages stays.

use saltline_engine::Error;

use super::Ingest;

#[derive(Debug)]
pub enum Dismissal {
    Id(i64),
    /// Those with a lower id than `end`, and with `code` if there is one.
    Before {
        end: i64,
        code: Option<String>,
    },
}

impl Ingest {
    /// Returns how many there were. After a failure, running it again finishes it.
    pub async fn dismiss(&self, which: Dismissal) -> Result<u64, Error> {
        // A replay or a delete could write back what it had read before.
        let _no_rewriting = self.rewriting.write().await;
        let count = match &which {
            Dismissal::Id(id) => self.rejects.remove(*id).await?,
            Dismissal::Before { end, code } => {
                let is_chosen = |other: &str| code.as_ref().is_none_or(|code| code == other);
                self.rejects.remove_before(*end, is_chosen).await?
            }
        };
        if count > 0 {
            tracing::info!(?which, count, "dismissed rejects");
            self.rejects.drop_needless_notes().await?;
        }
        Ok(count)
    }
}
