//! The fields and tags that a statement's sources have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::model::{Plan, Type};
use crate::base::limits::INFLUXQL_COLUMNS_MAX;
use crate::query::influxql::error::{Result, invalid};
use crate::query::series::{Kind, Scope, Tables};

#[derive(Default)]
pub struct Schema {
    pub fields: BTreeMap<String, Type>,
    pub tags: BTreeSet<String>,
}

impl Schema {
    /// With `names`, it has no other fields than those.
    pub fn of_measurements(
        tables: &Tables,
        measurements: &[(Arc<str>, Scope)],
        names: Option<&BTreeSet<&str>>,
    ) -> Result<Self> {
        let mut schema = Self::default();
        for scope in BTreeSet::from_iter(measurements.iter().map(|(_, scope)| scope)) {
            let wanted = measurements.iter().filter(|(_, its_scope)| its_scope == scope);
            let wanted = BTreeSet::from_iter(wanted.map(|(name, _)| &**name));
            for part in tables.parts(scope).filter(|part| wanted.contains(part.measurement())) {
                if part.rows().next().is_none() {
                    continue;
                }
                for (key, _) in part.tags() {
                    if !schema.tags.contains(key) {
                        schema.tags.insert(key.into());
                    }
                }
                let Some(names) = names else {
                    part.try_each_field(|name, kind| schema.add(name, kind.into()))?;
                    continue;
                };
                for name in names {
                    for (field, labels) in part.fields_named(name) {
                        let has = |(column, labels)| {
                            part.rows().any(|row: &[u32]| row.get(column) == Some(&labels))
                        };
                        if field.labels.zip(labels).is_none_or(has) {
                            schema.add(name, field.kind.into())?;
                        }
                    }
                }
            }
        }
        Ok(schema)
    }

    pub fn of_subqueries(plans: &[Plan]) -> Result<Self> {
        let mut schema = Self::default();
        for plan in plans {
            plan.columns.iter().try_for_each(|column| schema.add(&column.name, column.kind))?;
            schema.tags.extend(plan.group_by.iter().cloned());
        }
        Ok(schema)
    }

    /// Where series disagree, numbers come first.
    fn add(&mut self, name: &str, kind: Type) -> Result<()> {
        match self.fields.get_mut(name) {
            Some(known) => *known = kind.min(*known),
            None => drop(self.fields.insert(name.into(), kind)),
        }
        if self.fields.len() > 10 * INFLUXQL_COLUMNS_MAX {
            return Err(invalid(
                "the sources have too many fields for a wildcard; name those that are wanted",
            ));
        }
        Ok(())
    }
}

impl From<Kind> for Type {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Number => Self::Float,
            Kind::Text => Self::Text,
            Kind::Boolean => Self::Boolean,
        }
    }
}
