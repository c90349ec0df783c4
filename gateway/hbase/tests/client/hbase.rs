//! The client against a real HBase, whose address is in `SALTLINE_TEST_HBASE`.

use std::time::Duration;

use bytes::Bytes;
use saltline_hbase::{Address, Client, Error, Mutations, Row, Scan, Schema, Table, TableName};

use crate::refusing_port;

fn seeds() -> Vec<Address> {
    let url = std::env::var("SALTLINE_TEST_HBASE")
        .expect("SALTLINE_TEST_HBASE holds what cluster.sh printed");
    url.trim_start_matches("hbase://").split(',').map(|seed| seed.parse().unwrap()).collect()
}

fn schema() -> Schema {
    Schema {
        attributes: [("owner".into(), "tests".into())].into(),
        families: [("d".into(), [].into())].into(),
    }
}

async fn fresh_table(split_keys: &[Vec<u8>]) -> (Client, TableName, Table) {
    let client = Client::new(&seeds(), "tester");
    let name: TableName = format!("client_{:x}", fastrand::u64(..)).parse().unwrap();
    client.admin().create_table(&name, &schema(), split_keys).await.unwrap();
    let table = client.table(&name);
    (client, name, table)
}

fn key(number: u32) -> Vec<u8> {
    number.to_be_bytes().into()
}

fn numbers(rows: &[Row]) -> Vec<u32> {
    rows.iter().map(|row| u32::from_be_bytes(row.key().try_into().unwrap())).collect()
}

async fn apply(table: &Table, batch: &Mutations) {
    table.mutate(batch).await.into_iter().collect::<Result<(), _>>().unwrap();
}

/// Rows of three cells, of `cell_bytes` each.
async fn fill(table: &Table, rows: impl Iterator<Item = u32>, cell_bytes: usize) {
    let (mut batch, value) = (Mutations::default(), vec![b'x'; cell_bytes]);
    for number in rows {
        batch.put(&key(number), b"d", 1).cell(b"a", &value).cell(b"b", &value).cell(b"c", &value);
    }
    apply(table, &batch).await;
}

#[tokio::test]
#[ignore = "needs HBase"]
async fn scans_match_a_plain_list_across_region_borders() {
    let (_, _, table) = fresh_table(&[key(30), key(10), key(20), key(21), key(10)]).await;
    let stored = || (0..40).filter(|number| number % 3 != 0);
    fill(&table, stored(), 1).await;
    assert_eq!(table.regions().await.unwrap().len(), 5);

    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..400 {
        let mut edge = || {
            random
                .choice([
                    None,
                    Some(0),
                    Some(9),
                    Some(10),
                    Some(20),
                    Some(21),
                    Some(29),
                    Some(30),
                    Some(50),
                ])
                .unwrap()
        };
        let (low, high) = (edge(), edge());
        let (through, reversed, limit) = (random.bool(), random.bool(), random.usize(..40));
        let scan = Scan::family(b"d")
            .from(low.map(key).unwrap_or_default())
            .reversed(reversed)
            .limit(limit);
        let high_key = high.map(key).unwrap_or_default();
        let scan = if through { scan.through(high_key) } else { scan.below(high_key) };

        let inside = |&n: &u32| {
            low.is_none_or(|low| n >= low) && high.is_none_or(|high| n < high + u32::from(through))
        };
        let mut expected: Vec<u32> = stored().filter(inside).collect();
        if reversed {
            expected.reverse();
        }
        expected.truncate(limit);
        assert_eq!(
            numbers(&table.scan(scan.clone()).collect().await.unwrap()),
            expected,
            "{scan:?}"
        );
    }
}

#[tokio::test]
#[ignore = "needs HBase"]
async fn scans_resume_after_a_split_and_an_expired_lease_with_whole_rows() {
    let (client, name, table) = fresh_table(&[]).await;
    fill(&table, 0..300, 10_000).await;

    let mut scans = [false, true]
        .map(|reversed| (table.scan(Scan::family(b"d").reversed(reversed)), Vec::new()));
    for page in 0..3 {
        for (scanner, rows) in &mut scans {
            rows.extend(scanner.next_page().await.unwrap().unwrap());
        }
        match page {
            // cluster.sh sets the lease to 10 s.
            0 => tokio::time::sleep(Duration::from_secs(13)).await,
            1 => client.admin().split(&name, &key(150)).await.unwrap(),
            _ => {}
        }
    }
    for ((scanner, mut rows), expected) in
        scans.into_iter().zip([Vec::from_iter(0..300), (0..300).rev().collect()])
    {
        rows.extend(scanner.collect().await.unwrap());
        assert_eq!(numbers(&rows), expected);
        assert!(rows.iter().all(|row| row.cells().count() == 3));
    }

    // Rows larger than a page come in pieces, and a limit counts them whole.
    fill(&table, 1000..1003, 1 << 20).await;
    let rows = table.scan(Scan::family(b"d").from(key(1000)).limit(2)).collect().await.unwrap();
    assert_eq!(rows.iter().map(|row| row.cells().count()).collect::<Vec<_>>(), [3, 3]);
}

#[tokio::test]
#[ignore = "needs HBase"]
async fn each_row_of_a_batch_has_its_own_outcome() {
    let (_, _, table) = fresh_table(&[key(3)]).await;
    let mut batch = Mutations::default();
    batch.put(&key(5), b"d", 1).cell(b"q", b"five");
    batch.put(&key(4), b"unknown", 1).cell(b"q", b"");
    batch.put(b"", b"d", 1).cell(b"q", b"");
    batch.put(&key(2), b"d", -1).cell(b"q", b"");
    batch.put(&key(1), b"d", 1).cell(b"q", &vec![0; 11 << 20]);
    batch.put(&key(0), b"d", 1).cell(b"q", b"");

    let outcomes = table.mutate(&batch).await;
    assert_eq!(
        outcomes.iter().map(Result::is_ok).collect::<Vec<_>>(),
        [true, false, false, false, false, true]
    );
    assert!(outcomes[1].as_ref().unwrap_err().is_exception("NoSuchColumnFamilyException"));
    assert_eq!(numbers(&table.scan(Scan::family(b"d")).collect().await.unwrap()), [0, 5]);
}

#[tokio::test]
#[ignore = "needs HBase"]
async fn gets_see_puts_and_deletes_in_timestamp_order() {
    let (client, name, table) = fresh_table(&[key(5_000)]).await;
    fill(&table, 0..10_000, 1).await;
    let mut batch = Mutations::default();
    batch.put(&key(9_000), b"d", 3).cell(b"b", b"kept");
    batch.delete_row(&key(9_000), b"d", 2);
    batch.delete_row(&key(7), b"d", 2);
    batch.delete_column(&key(8), b"d", b"a", 2);
    apply(&table, &batch).await;
    client.admin().flush(&name).await.unwrap();
    client.admin().major_compact(&name).await.unwrap();

    let rows = table
        .get(b"d", &[9_000, 7, 8, 20_000, 9].map(|number| Bytes::from(key(number))))
        .await
        .unwrap();
    let columns = |row: &Option<Row>| {
        row.iter().flat_map(Row::cells).map(|cell| cell.qualifier[0] as char).collect()
    };
    assert_eq!(rows.iter().map(columns).collect::<Vec<String>>(), ["b", "", "bc", "", "abc"]);
    assert_eq!(rows[0].as_ref().unwrap().value(b"b"), Some(&b"kept"[..]));
    assert_eq!(table.scan(Scan::family(b"d").columns(["a"])).collect().await.unwrap().len(), 9_997);
}

#[tokio::test]
#[ignore = "needs HBase"]
async fn a_table_is_created_described_and_dropped_past_a_dead_seed() {
    let (_port, dead) = refusing_port();
    let client = Client::new(&[vec![dead.parse().unwrap()], seeds()].concat(), "tester");
    let (admin, namespace) = (client.admin(), format!("space_{:x}", fastrand::u64(..)));
    let name: TableName = format!("{namespace}:t").parse().unwrap();

    admin.create_namespace(&namespace).await.unwrap();
    assert_eq!(admin.schema(&name).await.unwrap(), None);
    assert!(!admin.is_enabled(&name).await.unwrap());
    admin.create_table(&name, &schema(), &[]).await.unwrap();
    assert!(
        admin
            .create_table(&name, &schema(), &[])
            .await
            .unwrap_err()
            .is_exception("TableExistsException")
    );
    assert_eq!(admin.schema(&name).await.unwrap().unwrap().attributes["owner"], "tests");
    assert!(admin.is_enabled(&name).await.unwrap());
    fill(&client.table(&name), 0..1, 1).await;

    admin.drop_table(&name).await.unwrap();
    let error = client.table(&name).scan(Scan::family(b"d")).collect().await.unwrap_err();
    assert!(matches!(error, Error::NoSuchTable(_)), "{error}");
}
