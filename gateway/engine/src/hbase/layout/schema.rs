//! The two tables: creating them, and refusing ones that are laid out otherwise.

use std::time::Duration;

use futures_util::future::try_join;
use itertools::Itertools;
use saltline_hbase::{Admin, Attributes, Client, Schema, TableName};
use saltline_sdk::RowKey;
use tokio::time::{Instant, sleep};

use super::location::Location;
use super::tables::FAMILY;
use crate::model::Error;

const FORMAT_KEY: &str = "saltline.format";
const FORMAT: &str = "1";
const ROLE_KEY: &str = "saltline.table";
const TTL_FOREVER: &str = "2147483647";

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
    let spec = |name, role, bloom_filter, split_keys| {
        let family = attributes(&[
            ("BLOOMFILTER", bloom_filter),
            ("COMPRESSION", &location.compression),
            ("DATA_BLOCK_ENCODING", "FAST_DIFF"),
            ("VERSIONS", "1"),
        ]);
        let attributes = attributes(&[(FORMAT_KEY, FORMAT), (ROLE_KEY, role)]);
        TableSpec {
            name,
            schema: Schema { attributes, families: [(FAMILY.into(), family)].into() },
            split_keys,
        }
    };
    let regions = u16::from(location.regions);
    let first_salts =
        (1..regions).map(|region| vec![(region * u16::from(RowKey::SALTS) / regions) as u8]);
    // Points are only ever scanned, and scans do not consult a row filter.
    [
        spec(&location.points, "points", "NONE", first_salts.collect()),
        spec(&location.catalog, "catalog", "ROW", Vec::new()),
    ]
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
        let (family, metadata) =
            (pairs(&schema.families[FAMILY], ""), pairs(&schema.attributes, "'"));
        let keys = split_keys.iter().flatten().map(|salt| format!("\"\\x{salt:02X}\"")).join(", ");
        let splits = if keys.is_empty() { keys } else { format!(", SPLITS => [{keys}]") };
        format!(
            "create '{name}', {{NAME => '{FAMILY}', {family}}}, {{METADATA => {{{metadata}}}{splits}}}\n"
        )
    };
    let namespace =
        location.points.namespace().map(|namespace| format!("create_namespace '{namespace}'\n"));
    namespace.into_iter().chain(specs(location).map(create)).collect()
}

pub async fn ensure_tables(
    client: &Client,
    location: &Location,
    if_missing: IfMissing,
) -> Result<(), Error> {
    let admin = client.admin().with_timeout(MASTER_TIMEOUT);
    let [points, catalog] = specs(location);
    // Neither is created beside a table that is refused.
    let exists = try_join(points.check(&admin), catalog.check(&admin)).await?;
    if !exists.0 && if_missing == IfMissing::Fail {
        return Err(Error::Refused(format!("HBase has no table {}", points.name)));
    }
    try_join(points.create_or_await(&admin, exists.0), catalog.create_or_await(&admin, exists.1))
        .await?;
    Ok(())
}

impl TableSpec<'_> {
    /// Whether the table exists. It is an error if it does with another layout.
    async fn check(&self, admin: &Admin) -> Result<bool, Error> {
        let Some(found) = admin.schema(self.name).await? else { return Ok(false) };
        let Some(mismatch) = self.mismatch(&found) else { return Ok(true) };
        Err(Error::Refused(format!("the HBase table {} {mismatch}", self.name)))
    }

    fn mismatch(&self, found: &Schema) -> Option<String> {
        let role = &self.schema.attributes[ROLE_KEY];
        let ttl = found
            .families
            .get(FAMILY)
            .map(|family| family.get("TTL").filter(|ttl| *ttl != TTL_FOREVER));
        Some(match (found.attributes.get(FORMAT_KEY), ttl) {
            (None, _) => format!(
                "is not Saltline's: it has no {FORMAT_KEY} in its metadata. Name another table"
            ),
            (Some(format), _) if format != FORMAT => {
                format!(
                    "has format version {}, and this release reads version {FORMAT}",
                    format.escape_debug()
                )
            }
            _ if found.attributes.get(ROLE_KEY) != Some(role) => {
                format!("is not a {role} table. Name another table")
            }
            (_, None) => format!("has no column family {FAMILY}"),
            (_, Some(Some(ttl))) => format!(
                "has a TTL of {} seconds, which would hide what was acknowledged. Remove it with: \
                 alter '{}', {{NAME => '{FAMILY}', TTL => 'FOREVER'}}",
                ttl.escape_debug(),
                self.name
            ),
            (_, Some(None)) => return None,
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
        if !exists {
            self.check(admin).await?;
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
create 'iot:raw', {{NAME => 'd', BLOOMFILTER => 'NONE', {family}}}, {{METADATA => {{'saltline.format' => '1', 'saltline.table' => 'points'}}, SPLITS => ["\x19", "\x32", "\x4B"]}}
create 'iot:raw_catalog', {{NAME => 'd', BLOOMFILTER => 'ROW', {family}}}, {{METADATA => {{'saltline.format' => '1', 'saltline.table' => 'catalog'}}}}
"#
        );
        assert_eq!(commands, expected);
    }
}
