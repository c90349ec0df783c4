//! The fields and tags that a statement's sources have.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::model::{Plan, Type};
use crate::base::limits::INFLUXQL_COLUMNS_MAX;
use crate::query::influxql::error::{Result, invalid};
use crate::query::influxql::syntax::{Cast, Expr};
use crate::query::influxql::value::Value;
use crate::query::series::{Kind, Matcher, Part, Scope, TELEMETRY, Tables, TagFilter};

#[derive(Default)]
pub struct Schema {
    pub fields: BTreeMap<String, Type>,
    pub tags: BTreeSet<String>,
    /// The fields that a wildcard stands for.
    pub listed: BTreeSet<String>,
}

impl Schema {
    /// It has every tag, and of the fields only `names`.
    pub fn of_measurements(
        tables: &Tables,
        measurements: &[(Arc<str>, Scope)],
        names: &BTreeSet<&str>,
    ) -> Result<Self> {
        let mut schema = Self::default();
        for part in parts(tables, measurements).filter(|part| part.rows().next().is_some()) {
            for (key, _) in part.tags() {
                if !schema.tags.contains(key) {
                    schema.tags.insert(key.into());
                }
            }
            for name in names {
                for (field, labels) in part.fields_named(name) {
                    let has = |(column, labels): (usize, u32)| {
                        part.rows().any(|row| row[column] == labels)
                    };
                    if field.labels.zip(labels).is_none_or(has) {
                        schema.add(name, field.kind.into())?;
                    }
                }
            }
        }
        Ok(schema)
    }

    /// For a wildcard. Of `telemetry`, which has all devices' fields, it takes those of the series that may pass.
    pub fn add_all_fields(
        &mut self,
        tables: &Tables,
        measurements: &[(Arc<str>, Scope)],
        filter: &TagFilter,
    ) -> Result<()> {
        let mut matcher = Matcher::new(filter, &tables.symbols);
        for part in parts(tables, measurements) {
            let add = |name: &str, kind: Kind| self.list(name, kind.into());
            if part.measurement() == TELEMETRY {
                part.try_each_field(matcher.rows(part).map(|(row, _)| row), add)?;
            } else {
                part.try_each_field(part.rows(), add)?;
            }
        }
        Ok(())
    }

    /// For `telemetry`, where one device's metric `site` must not hide the others' tag. A bare name that is
    /// both means the tag where it stands for text.
    pub fn prefer_tags(&self, expr: &mut Expr, is_column: bool) {
        let is_text =
            |expr: &Expr| matches!(expr, Expr::Literal(Value::Text(_)) | Expr::Pattern(_));
        let as_tag = |expr: &mut Expr| {
            if let Expr::Name(name, cast @ Cast::None) = expr
                && self.tags.contains(&*name)
                && (!is_column || *name == "device" || self.fields.get(&*name) == Some(&Type::Text))
            {
                *cast = Cast::Tag;
            }
        };
        match expr {
            Expr::Name(..) if is_column => as_tag(expr),
            Expr::Call(name, arguments) if *name == "top" || *name == "bottom" => {
                arguments.iter_mut().skip(1).for_each(as_tag)
            }
            Expr::Binary(_, left, right) if is_text(left) || is_text(right) => {
                as_tag(left);
                as_tag(right);
            }
            Expr::All(parts) | Expr::Any(parts) => {
                parts.iter_mut().for_each(|part| self.prefer_tags(part, is_column))
            }
            _ => {}
        }
    }

    pub fn of_subqueries(plans: &[Plan]) -> Result<Self> {
        let mut schema = Self::default();
        for plan in plans {
            plan.columns.iter().try_for_each(|column| schema.list(&column.name, column.kind))?;
            schema.tags.extend(plan.group_by.iter().cloned());
        }
        Ok(schema)
    }

    fn list(&mut self, name: &str, kind: Type) -> Result<()> {
        if !self.listed.contains(name) {
            self.listed.insert(name.into());
        }
        self.add(name, kind)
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

fn parts<'a>(
    tables: &'a Tables,
    measurements: &'a [(Arc<str>, Scope)],
) -> impl Iterator<Item = Part<'a>> {
    let scopes = BTreeSet::from_iter(measurements.iter().map(|(_, scope)| scope));
    scopes.into_iter().flat_map(move |scope| {
        let wanted = measurements.iter().filter(|(_, its_scope)| its_scope == scope);
        let wanted = BTreeSet::from_iter(wanted.map(|(name, _)| &**name));
        tables.parts(scope).filter(move |part| wanted.contains(part.measurement()))
    })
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
