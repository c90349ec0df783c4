//! On a shared store, how a gateway hears of the devices whose series or tags others have changed.
//!
//! Each gateway writes numbered notes in a *book* of its own: after the change is stored, so that whoever reads
//! the note finds it, and before it is acknowledged. No two clocks are compared.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use saltline_engine::encoding::Malformed;
use saltline_engine::{Catalog, CatalogChange, Error, Order};
use tokio::sync::Mutex;

use crate::base::limits::{PAGE_BYTES_MAX, PAGE_MAX};
use crate::store::{Format, keys};

const FORMAT: Format = Format { version: 1, name: "a gateway's news of series" };
/// Then the next book is begun.
const WRITTEN_FOR: Duration = Duration::from_secs(600);
/// A reader that has not read for longer may have missed a whole book.
const READ_WITHIN: Duration = Duration::from_secs(900);
/// A book that has not changed for so long is erased.
const KEPT_FOR: Duration = Duration::from_secs(1800);
const NOTE_DEVICES_MAX: usize = 2000;

/// A device's id, and whether it may have lost names.
pub type Change = (String, bool);
/// The random number of a gateway process, and then the number of its book.
type Book = u128;

pub struct SeriesNews {
    catalog: Arc<dyn Catalog>,
    run: u64,
    started: Instant,
    untold: parking_lot::Mutex<Untold>,
    /// Held while a note is written, so that none is stored before an earlier one.
    told: Mutex<Told>,
}

#[derive(Default)]
struct Untold {
    /// Each with the count at which it was last added.
    changes: BTreeMap<Change, u64>,
    count: u64,
}

#[derive(Default)]
struct Told {
    notes: i64,
    /// The count that the last attempt covered, and why it failed.
    count: u64,
    failure: Option<Error>,
}

/// How far a gateway has read.
#[derive(Default)]
pub struct Bookmarks {
    books: HashMap<Book, Bookmark>,
    /// When the last whole read began.
    read: Option<Instant>,
}

struct Bookmark {
    /// The number of the last note that was read, and that of the book's newest.
    read: i64,
    newest: i64,
    changed: Instant,
}

impl SeriesNews {
    pub fn new(catalog: Arc<dyn Catalog>) -> Self {
        let (untold, told) = Default::default();
        Self { catalog, run: fastrand::u64(..), started: Instant::now(), untold, told }
    }

    /// Call it once the change is stored.
    pub fn add(&self, device: &str, has_lost_names: bool) {
        let untold = &mut *self.untold.lock();
        untold.count += 1;
        untold.changes.insert((device.into(), has_lost_names), untold.count);
    }

    /// Returns once all that was added before is stored. Those who wait together share one note.
    pub async fn announce(&self) -> Result<(), Error> {
        let wanted = match &*self.untold.lock() {
            untold if untold.changes.is_empty() => return Ok(()),
            untold => untold.count,
        };
        let told = &mut *self.told.lock().await;
        if told.count < wanted {
            let (changes, count) = {
                let untold = self.untold.lock();
                (Vec::from_iter(untold.changes.keys().cloned()), untold.count)
            };
            told.failure = self.write(&changes, &mut told.notes).await.err();
            told.count = count;
            let mut untold = self.untold.lock();
            match told.failure {
                None => untold.changes.retain(|_, added| *added > count),
                // So that the next caller tries again.
                Some(_) => untold.count += 1,
            }
        }
        told.failure.clone().map_or(Ok(()), Err)
    }

    async fn write(&self, changes: &[Change], notes: &mut i64) -> Result<(), Error> {
        for some in changes.chunks(NOTE_DEVICES_MAX) {
            let period = self.started.elapsed().as_secs() / WRITTEN_FOR.as_secs();
            let book = (Book::from(self.run) << 64) | Book::from(period);
            // A failed write may have been read, so its number is not used again.
            *notes += 1;
            let note = FORMAT.put_json(keys::series_note(book, *notes), &some);
            let newest = FORMAT.put_json(keys::series_book(book), &*notes);
            self.catalog.catalog_write(vec![note, newest]).await?;
        }
        Ok(())
    }

    /// Shows `visit` each unread change, and whether it is this gateway's own.
    ///
    /// Returns false in place of that if some may be gone, as at the first read. All devices must then be read.
    pub async fn read(
        &self,
        marks: &mut Bookmarks,
        mut visit: impl FnMut(Change, bool),
    ) -> Result<bool, Error> {
        let (began, catalog) = (Instant::now(), &*self.catalog);
        let all = keys::under(keys::SERIES_BOOK);
        let mut books = HashMap::<Book, i64>::default();
        for entry in catalog.catalog_scan(all, Order::Ascending, usize::MAX).await? {
            let book = Book::from_be_bytes(*entry.key.last_chunk().ok_or(Malformed)?);
            books.insert(book, FORMAT.json(&entry.value)?);
        }
        let is_whole = marks.read.is_some_and(|last| last.elapsed() < READ_WITHIN);
        marks.books.retain(|book, _| books.contains_key(book));
        for (book, newest) in books {
            let changed = Instant::now();
            let mark = marks.books.entry(book).or_insert(Bookmark { read: 0, newest, changed });
            if mark.newest != newest {
                (mark.newest, mark.changed) = (newest, changed);
            }
            if !is_whole {
                mark.read = newest;
            }
            while mark.read < newest {
                let unread =
                    keys::series_note(book, mark.read + 1)..keys::series_note(book, i64::MAX);
                let notes = catalog.catalog_page(unread, PAGE_MAX, PAGE_BYTES_MAX).await?;
                // One that is still on its way has not led to an acknowledgement.
                if notes.is_empty() {
                    break;
                }
                for note in notes {
                    for change in FORMAT.json::<Vec<Change>>(&note.value)? {
                        visit(change, (book >> 64) as u64 == self.run);
                    }
                    mark.read = keys::time_of(&note.key).ok_or(Malformed)?;
                }
            }
        }
        marks.read = Some(began);
        Ok(is_whole)
    }

    /// Erases one of the [`finished`](Bookmarks::finished) books.
    pub async fn erase(&self, book: Book) -> Result<(), Error> {
        let mut range = keys::series_note(book, 0)..keys::series_note(book, i64::MAX);
        loop {
            let notes = self.catalog.catalog_page(range.clone(), PAGE_MAX, PAGE_BYTES_MAX).await?;
            let Some(last) = notes.last() else { break };
            range.start = keys::only(last.key.clone()).end;
            let removal = notes.into_iter().map(|note| CatalogChange::remove(note.key));
            self.catalog.catalog_write(removal.collect()).await?;
        }
        self.catalog.catalog_write(vec![CatalogChange::remove(keys::series_book(book))]).await
    }
}

impl Bookmarks {
    /// The books that nobody writes or needs any more.
    pub fn finished(&self) -> Vec<Book> {
        let is_old = |mark: &Bookmark| self.read.is_some_and(|read| read > mark.changed + KEPT_FOR);
        self.books.iter().filter(|(_, mark)| is_old(mark)).map(|(book, _)| *book).collect()
    }
}

#[cfg(test)]
mod tests {
    use saltline_engine::embedded::{Embedded, Options};

    use super::*;

    #[tokio::test]
    async fn notes_are_read_once_and_erased_when_their_book_is_finished() {
        let folder = tempfile::tempdir().unwrap();
        let catalog: Arc<dyn Catalog> =
            Arc::new(Embedded::open(folder.path(), Options::default()).await.unwrap());
        let [writer, reader] = [(); 2].map(|()| SeriesNews::new(catalog.clone()));
        let read = async |marks: &mut Bookmarks| {
            let mut count = 0;
            reader.read(marks, |_, _| count += 1).await.unwrap().then_some(count)
        };
        let marks = &mut Bookmarks::default();
        assert_eq!(read(marks).await, None);
        (0..5000).for_each(|device| writer.add(&device.to_string(), false));
        writer.announce().await.unwrap();
        assert_eq!([read(marks).await, read(marks).await], [Some(5000), Some(0)]);
        assert!(marks.finished().is_empty());

        marks.read = marks.read.map(|read| read + 2 * KEPT_FOR);
        for book in marks.finished() {
            reader.erase(book).await.unwrap();
        }
        let left = catalog.catalog_scan(keys::under(b"series-"), Order::Ascending, 1);
        assert!(left.await.unwrap().is_empty());
    }
}
