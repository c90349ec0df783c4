//! From JSON values to named metrics: `{"env":{"t":[1]}}` is `env.t.0`.

use saltline_engine::Cell;

use super::fields::Fields;
use super::json::{Kind, Node};
use super::value::ValueOptions;

/// Reused from point to point, so that flattening allocates nothing.
#[derive(Debug, Default)]
pub struct Flattener {
    pub fields: Fields,
    /// The ids of the values that gave the point its device, time or tags.
    pub used: Vec<usize>,
    /// The name of the value being read.
    pub name: String,
}

/// Whether a point's member is the object that sets its metrics apart.
#[inline]
pub fn is_wrapper(member: Node<'_>) -> bool {
    member.kind() == Kind::Object && matches!(member.key(), "metrics" | "values")
}

impl Flattener {
    #[inline]
    pub fn clear(&mut self) {
        self.fields.clear();
        self.used.clear();
        self.name.clear();
    }

    /// Adds the members of a point.
    #[inline]
    pub fn add_point(&mut self, options: &ValueOptions, point: Node<'_>) {
        for member in point.children() {
            if is_wrapper(member) {
                self.add_here(options, member);
            } else {
                self.add(options, member.key(), member);
            }
        }
    }

    /// Adds `node` under the current name and `key`.
    #[inline(always)]
    pub fn add(&mut self, options: &ValueOptions, key: &str, node: Node<'_>) {
        let length = self.name.len();
        if length == 0 && node.scalar().is_some() {
            return add_scalar(&mut self.fields, &self.used, options, key, node);
        }
        if length > 0 {
            self.name.push('.');
        }
        self.name += key;
        self.add_here(options, node);
        self.name.truncate(length);
    }

    /// Adds a single value under the current name, or each member of a container below it.
    pub fn add_here(&mut self, options: &ValueOptions, node: Node<'_>) {
        match node.kind() {
            Kind::Object | Kind::Array if options.excludes(&self.name) => {}
            Kind::Object => {
                node.children().for_each(|member| self.add(options, member.key(), member));
            }
            Kind::Array => {
                for (index, element) in node.children().enumerate() {
                    self.add(options, itoa::Buffer::new().format(index), element);
                }
            }
            _ => add_scalar(&mut self.fields, &self.used, options, &self.name, node),
        }
    }
}

#[inline(always)]
fn add_scalar(
    fields: &mut Fields,
    used: &[usize],
    options: &ValueOptions,
    name: &str,
    node: Node<'_>,
) {
    if used.contains(&node.id()) || options.excludes(name) {
        return;
    }
    // The usual number skips the `Result`, whose copy takes longer than all the rest.
    if let Some(decimal) = node.decimal().filter(|_| options.keeps_numbers()) {
        return fields.push(name.as_bytes(), Cell::Decimal(decimal));
    }
    match options.read(name, node) {
        Ok(Some(cell)) => fields.push(name.as_bytes(), cell),
        Ok(None) => {}
        Err(cause) => fields.fail(|| cause),
    }
}
