//! A process of its own, since the limit on descriptors is the whole process's.

use std::fs::File;

use futures_util::TryStreamExt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use saltline_engine::embedded::{Embedded, Options};
use saltline_engine::{
    Admin, Catalog, CatalogChange, Cell, Cells, Error, Points, Row, Scan, Shape, Write,
};

/// Opens the store, reads each part of it, and makes a backup.
async fn use_all(folder: &std::path::Path) -> Result<(), Error> {
    let options = Options { bulk_prefixes: &["bulk"], ..Options::default() };
    let engine = Embedded::open(folder, options).await?;
    let used = async {
        assert!(engine.scan(Scan::new("a", 0..9)).try_next().await?.is_some());
        assert_eq!(engine.latest(vec!["a".into()]).await?[0].len(), 1);
        assert!(
            engine.catalog_get(b"key").await?.and(engine.catalog_get(b"bulk").await?).is_some()
        );
        let written = engine.backup().await?.write_to(&mut std::io::sink());
        written.map_err(|error| Error::Unavailable(error.to_string()))
    };
    let used = used.await;
    assert_eq!((engine.damage(), engine.losses()), (vec![], vec![]));
    used.and(engine.close().await)
}

#[tokio::test]
async fn a_lack_of_descriptors_is_never_taken_for_damage() {
    let folder = tempfile::tempdir().unwrap();
    let mut write =
        Write::to_catalog(["key", "bulk"].map(|key| CatalogChange::put(key, "v")).into());
    let mut cells = Cells::default();
    cells.push(Cell::Bool(true));
    write.points.push("a", Row::new(1, &Shape::new(["on"]).unwrap(), &cells));
    let options = Options { bulk_prefixes: &["bulk"], ..Options::default() };
    let engine = Embedded::open(&folder, options).await.unwrap();
    engine.write(write).await.unwrap();
    engine.close().await.unwrap();
    drop(engine);

    setrlimit(Resource::Nofile, Rlimit { current: Some(128), ..getrlimit(Resource::Nofile) })
        .unwrap();
    let mut taken = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
    let mut failures = 0;
    while let Err(error) = use_all(folder.path()).await {
        assert!(matches!(error, Error::Unavailable(_) | Error::Refused(_)), "{error}");
        failures += 1;
        taken.pop().unwrap();
    }
    assert!(failures > 3);

    // Opening takes more of them than a read, so that has to run out by itself.
    taken.clear();
    let options = Options { bulk_prefixes: &["bulk"], ..Options::default() };
    let engine = Embedded::open(&folder, options).await.unwrap();
    let scan = async || engine.scan(Scan::new("a", 0..9)).try_next().await;
    for _ in 0..3 {
        // Again, since the engine's threads may have given one back.
        taken.extend(std::iter::from_fn(|| File::open("/dev/null").ok()));
        assert!(matches!(scan().await, Err(Error::Unavailable(_)) | Ok(Some(_))));
    }
    taken.clear();
    assert!(scan().await.unwrap().is_some());
    assert!(engine.losses().is_empty() && !folder.path().join("damaged").exists());
}
