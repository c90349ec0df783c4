//! On a shared store, telling the other gateways what this one's inbox takes for news, and taking theirs.
//!
//! A gateway tells of a device's names once, so after a delete elsewhere it must learn to tell of them again.
//! It keeps quiet about old news only while it has read the others' within [`TRUST`], and for so long
//! after hearing of a delete, each query reads that device again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use saltline_engine::Error;
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::inbox::Inbox;
use crate::store::series_news::{Bookmarks, SeriesNews};

const LOOK_EVERY: Duration = Duration::from_secs(1);
const TRUST: Duration = Duration::from_secs(3);

pub struct Peers {
    pub news: Arc<SeriesNews>,
    /// When the last look that succeeded began.
    looked: parking_lot::Mutex<Option<Instant>>,
    reading: Mutex<Reading>,
}

#[derive(Default)]
struct Reading {
    marks: Bookmarks,
    /// Devices that have lost names, and when that was heard. Oldest first.
    doubted: VecDeque<(Instant, String)>,
}

impl Peers {
    pub fn new(news: Arc<SeriesNews>) -> Self {
        Self { news, looked: Default::default(), reading: Mutex::default() }
    }

    /// Whether the others are sure to find what the inbox takes for old news.
    pub fn are_followed(&self) -> bool {
        self.looked.lock().is_some_and(|began| began.elapsed() < TRUST)
    }

    /// Puts the unread news in the inbox. For a query, that is every change that any gateway has acknowledged.
    pub async fn look(&self, inbox: &Inbox, is_for_query: bool) -> Result<(), Error> {
        let Reading { marks, doubted } = &mut *self.reading.lock().await;
        let began = Instant::now();
        let read = self.news.read(marks, |(id, has_lost_names), is_own| {
            if !is_own {
                inbox.note_device(&id, has_lost_names);
            }
            if has_lost_names {
                // It may have sent those names here again since.
                self.news.add(&id, false);
                doubted.push_back((Instant::now(), id));
            }
        });
        if !read.await? {
            inbox.note_all();
        }
        *self.looked.lock() = Some(began);
        let settled = doubted.partition_point(|(heard, _)| heard.elapsed() > TRUST);
        let due = if is_for_query { doubted.len() } else { settled };
        doubted.iter().take(due).for_each(|(_, id)| inbox.note_device(id, false));
        doubted.drain(..settled);
        Ok(())
    }

    /// Runs until it is dropped.
    pub async fn follow(&self, inbox: &Inbox) {
        let listen = async {
            loop {
                if let Err(error) = self.look(inbox, false).await {
                    tracing::debug!("the other gateways' news of series cannot be read: {error}");
                }
                sleep(LOOK_EVERY).await;
            }
        };
        // Apart, so that slow writes delay no look.
        let speak = async {
            loop {
                sleep(LOOK_EVERY).await;
                if let Err(error) = self.tidy().await {
                    tracing::debug!("the news of series cannot be written: {error}");
                }
            }
        };
        tokio::join!(listen, speak);
    }

    /// Tells what no write waits for, and erases old notes.
    async fn tidy(&self) -> Result<(), Error> {
        self.news.announce().await?;
        let finished = self.reading.lock().await.marks.finished();
        for book in finished {
            self.news.erase(book).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use saltline_engine::embedded::{Embedded, Options};
    use saltline_engine::{Batch, Cell, Cells, Engine, Row, Shape, Write};

    use super::*;
    use crate::base::metrics::Source;
    use crate::decode::line::LineSettings;
    use crate::ingest::{Stored, WriteListener};
    use crate::query::series::SeriesIndex;
    use crate::store::retention::Retention;

    fn point(device: &str) -> Batch {
        let (mut batch, mut cells) = (Batch::default(), Cells::default());
        cells.push(Cell::Bool(true));
        let shape = Shape::new(["on"]).unwrap();
        batch.push(device, Row::new(1_700_000_000_000_000_000, &shape, &cells));
        batch
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn an_index_has_what_another_has_told_also_when_it_comes_back_after_a_delete() {
        let folder = tempfile::tempdir().unwrap();
        let engine: Arc<dyn Engine> =
            Arc::new(Embedded::open(folder.path(), Options::default()).await.unwrap());
        let retention = Retention::open(engine.clone(), None, None, &[]).await.unwrap();
        let [(here, own), (there, theirs)] = [(); 2].map(|()| {
            let (news, lines) =
                (Arc::new(SeriesNews::new(engine.clone())), LineSettings::default());
            (SeriesIndex::new(engine.clone(), retention.clone(), &lines, Some(news.clone())), news)
        });
        let write_there = async |device: &str| {
            let write = Write { points: point(device), arrival: 1, ..Write::default() };
            engine.submit(write).await.await.unwrap();
            let (points, sync_time) = (&point(device), Duration::ZERO);
            there.stored(&Stored { points, source: Source::Http, sync_time });
            theirs.announce().await.unwrap();
        };
        let count = async |index: &SeriesIndex| index.current().await.unwrap().series_count();
        assert_eq!([count(&here).await, count(&there).await], [0, 0]);
        write_there("a").await;
        write_there("b").await;
        assert_eq!(count(&here).await, 2);

        engine.delete("a", 0..i64::MAX).await.unwrap();
        here.deleted("a");
        own.announce().await.unwrap();
        assert_eq!(count(&here).await, 1);
        // The other has not heard of the delete, and takes this for old news.
        write_there("a").await;
        assert_eq!(count(&here).await, 2);
    }
}
