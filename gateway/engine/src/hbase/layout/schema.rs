//! The two tables: creating them, and refusing ones that are laid out otherwise.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::try_join;
use itertools::Itertools;
use saltline_hbase::{Admin, Attributes, Client, Schema, TableName};
use tokio::time::{Instant, sleep};

use super::location::{Layout, Location};
use super::partitions::Partitions;
use super::tables::{CATALOG_FAMILY, FAMILY};
use crate::model::Error;

const FORMAT_KEY: &str = "saltline.format";
/// Also that of every catalog table.
const FORMAT_PLAIN: &str = "1";
const FORMAT_PACKED: &str = "2";
const ROLE_KEY: &str = "saltline.table";
const PARTITIONS_KEY: &str = "saltline.partitions";
pub const TTL_FOREVER: &str = "2147483647";
/// Repeats a TTL that retention has set, which tells it from one that somebody else has.
pub const OWN_TTL_KEY: &str = "saltline.ttl";

const MASTER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a table that another gateway is creating may take to come into service.
const ENABLE_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(PartialEq)]
pub enum IfMissing {
    Create,
    Fail,
}

struct TableSpec<'a> {
    name: &'a TableName,
    schema: Schema,
    split_keys: Vec<Vec<u8>>,
}

fn specs(location: &Location) -> [TableSpec<'_>; 2] {
    let attributes = |pairs: &[(&str, &str)]| -> Attributes {
        pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect()
    };
    let family = |bloom_filter| {
        attributes(&[
            ("BLOOMFILTER", bloom_filter),
            ("COMPRESSION", &location.compression),
            ("DATA_BLOCK_ENCODING", "FAST_DIFF"),
            ("VERSIONS", "1"),
        ])
    };
    // Points are only ever scanned, and scans do not consult a row filter.
    let mut families = BTreeMap::from([(FAMILY.into(), family("NONE"))]);
    let mut format = FORMAT_PLAIN;
    if location.layout.unwrap_or_default() == Layout::Packed {
        families.insert(CATALOG_FAMILY.into(), family("ROW"));
        format = FORMAT_PACKED;
    }
    let (partitions, count) = (Partitions::new(location.regions), location.regions.to_string());
    let metadata = [(FORMAT_KEY, format), (ROLE_KEY, "points"), (PARTITIONS_KEY, &count)];
    let points = TableSpec {
        name: &location.points,
        schema: Schema { attributes: attributes(&metadata), families },
        split_keys: partitions.all().skip(1).map(|it| vec![partitions.first_salt(it)]).collect(),
    };
    let schema = Schema {
        attributes: attributes(&[(FORMAT_KEY, FORMAT_PLAIN), (ROLE_KEY, "catalog")]),
        families: [(FAMILY.into(), family("ROW"))].into(),
    };
    [points, TableSpec { name: &location.catalog, schema, split_keys: Vec::new() }]
}

/// What an administrator types into `hbase shell` to create the tables, where the gateway may not.
pub fn shell_commands(location: &Location) -> String {
    let pairs = |attributes: &Attributes, quote: &str| {
        attributes
            .iter()
            .map(|(name, value)| format!("{quote}{name}{quote} => '{value}'"))
            .join(", ")
    };
    let create = |TableSpec { name, schema, split_keys }: TableSpec| {
        let family = |(name, settings)| format!("{{NAME => '{name}', {}}}", pairs(settings, ""));
        let families = schema.families.iter().map(family).join(", ");
        let metadata = pairs(&schema.attributes, "'");
        let keys = split_keys.iter().flatten().map(|salt| format!("\"\\x{salt:02X}\"")).join(", ");
        let splits = if keys.is_empty() { keys } else { format!(", SPLITS => [{keys}]") };
        format!("create '{name}', {families}, {{METADATA => {{{metadata}}}{splits}}}\n")
    };
    let namespace =
        location.points.namespace().map(|namespace| format!("create_namespace '{namespace}'\n"));
    namespace.into_iter().chain(specs(location).map(create)).collect()
}

/// Returns how the points table is laid out, which for an existing one need not be what `location` asks for.
pub async fn ensure_tables(
    client: &Client,
    location: &Location,
    if_missing: IfMissing,
) -> Result<(Layout, Partitions), Error> {
    let admin = client.admin().with_timeout(MASTER_TIMEOUT);
    let [points, catalog] = specs(location);
    // Neither is created beside a table that is refused.
    let found = try_join(points.check(&admin), catalog.check(&admin)).await?;
    let exists = (found.0.is_some(), found.1.is_some());
    if !exists.0 && if_missing == IfMissing::Fail {
        return Err(Error::Refused(format!("HBase has no table {}", points.name)));
    }
    try_join(points.create_or_await(&admin, exists.0), catalog.create_or_await(&admin, exists.1))
        .await?;
    let schema = match found.0 {
        Some(schema) => schema,
        // Another gateway may have made it, with other options.
        None => try_join(points.check(&admin), catalog.check(&admin)).await?.0.unwrap_or_default(),
    };
    let layout = if is_packed(&schema) { Layout::Packed } else { Layout::Plain };
    if location.layout.is_some_and(|wanted| wanted != layout) {
        tracing::warn!("the table {} exists, and keeps its layout: {layout:?}", points.name);
    }
    let count = schema.attributes.get(PARTITIONS_KEY).and_then(|count| count.parse().ok());
    Ok((layout, count.map_or_else(Partitions::default, Partitions::new)))
}

fn is_packed(schema: &Schema) -> bool {
    schema.attributes.get(FORMAT_KEY).is_some_and(|format| format == FORMAT_PACKED)
}

impl TableSpec<'_> {
    /// The table's schema if it exists. It is an error if that is not one of Saltline's.
    async fn check(&self, admin: &Admin) -> Result<Option<Schema>, Error> {
        let Some(found) = admin.schema(self.name).await? else { return Ok(None) };
        let Some(mismatch) = self.mismatch(&found) else { return Ok(Some(found)) };
        Err(Error::Refused(format!("the HBase table {} {mismatch}", self.name)))
    }

    fn mismatch(&self, found: &Schema) -> Option<String> {
        let role = &self.schema.attributes[ROLE_KEY];
        let Some(format) = found.attributes.get(FORMAT_KEY) else {
            return Some(format!(
                "is not Saltline's: it has no {FORMAT_KEY} in its metadata. Name another table"
            ));
        };
        if format != FORMAT_PLAIN && format != FORMAT_PACKED {
            let format = format.escape_debug();
            return Some(format!(
                "has format version {format}, and this release reads up to version {FORMAT_PACKED}"
            ));
        }
        if found.attributes.get(ROLE_KEY) != Some(role) {
            return Some(format!("is not a {role} table. Name another table"));
        }
        if is_packed(found) && !found.attributes.contains_key(PARTITIONS_KEY) {
            return Some(format!("has no {PARTITIONS_KEY} in its metadata"));
        }
        let mut needed = [FAMILY].into_iter().chain(is_packed(found).then_some(CATALOG_FAMILY));
        needed.find_map(|name| {
            let Some(family) = found.families.get(name) else {
                return Some(format!("has no column family {name}"));
            };
            let is_foreign =
                |ttl: &&String| *ttl != TTL_FOREVER && family.get(OWN_TTL_KEY) != Some(ttl);
            Some(format!(
                "has a TTL of {} seconds, which would hide what was acknowledged. Remove it with: \
                 alter '{}', {{NAME => '{name}', TTL => 'FOREVER'}}",
                family.get("TTL").filter(is_foreign)?.escape_debug(),
                self.name
            ))
        })
    }

    async fn create_or_await(&self, admin: &Admin, exists: bool) -> Result<(), Error> {
        if !exists {
            match self.create(admin).await {
                Ok(()) => return Ok(()),
                // Another gateway was quicker.
                Err(error) if error.is_exception("TableExistsException") => {}
                Err(error @ saltline_hbase::Error::Exception { .. }) => {
                    return Err(Error::Refused(format!(
                        "cannot create the table {}: {error}. `saltline schema` prints the commands for an administrator",
                        self.name
                    )));
                }
                Err(error) => return Err(error.into()),
            }
        }
        let deadline = Instant::now() + ENABLE_TIMEOUT;
        while !admin.is_enabled(self.name).await? {
            if Instant::now() > deadline {
                return Err(Error::Unavailable(format!(
                    "the HBase table {} is disabled",
                    self.name
                )));
            }
            sleep(Duration::from_millis(200)).await;
        }
        Ok(())
    }

    async fn create(&self, admin: &Admin) -> Result<(), saltline_hbase::Error> {
        let create = || admin.create_table(self.name, &self.schema, &self.split_keys);
        match (create().await, self.name.namespace()) {
            (Err(error), Some(namespace)) if error.is_exception("NamespaceNotFoundException") => {
                match admin.create_namespace(namespace).await {
                    Err(error) if !error.is_exception("NamespaceExistException") => Err(error),
                    _ => create().await,
                }
            }
            (outcome, _) => outcome,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shell_commands_are_the_tables_that_the_gateway_would_create() {
        let commands = shell_commands(&"hbase://m:1/iot:raw?regions=4".parse().unwrap());
        let family = "COMPRESSION => 'GZ', DATA_BLOCK_ENCODING => 'FAST_DIFF', VERSIONS => '1'";
        let expected = format!(
            r#"create_namespace 'iot'
create 'iot:raw', {{NAME => 'c', BLOOMFILTER => 'ROW', {family}}}, {{NAME => 'd', BLOOMFILTER => 'NONE', {family}}}, {{METADATA => {{'saltline.format' => '2', 'saltline.partitions' => '4', 'saltline.table' => 'points'}}, SPLITS => ["\x19", "\x32", "\x4B"]}}
create 'iot:raw_catalog', {{NAME => 'd', BLOOMFILTER => 'ROW', {family}}}, {{METADATA => {{'saltline.format' => '1', 'saltline.table' => 'catalog'}}}}
"#
        );
        assert_eq!(commands, expected);
    }
}
