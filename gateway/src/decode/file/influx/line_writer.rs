//! Spells a row as line protocol.

use crate::decode::file::reader::{Fault, shown};

/// A field's type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Float,
    Integer,
    Boolean,
    Text,
}

impl Type {
    /// Of a value that nothing describes.
    pub fn of(value: &str) -> Self {
        let digits = value.strip_prefix('-').unwrap_or(value);
        match digits.as_bytes() {
            [b'0', b'0'..=b'9', ..] => Self::Text,
            [b'0'..=b'9', ..] if Self::Integer.fits(value) => Self::Integer,
            [b'0'..=b'9', ..] | b"NaN" | b"+Inf" | b"Inf" if Self::Float.fits(value) => Self::Float,
            _ if Self::Boolean.fits(value) => Self::Boolean,
            _ => Self::Text,
        }
    }

    fn fits(self, value: &str) -> bool {
        match self {
            Self::Float => value.parse::<f64>().is_ok(),
            Self::Integer => value.parse::<i64>().is_ok() || value.parse::<u64>().is_ok(),
            Self::Boolean => ["true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word)),
            Self::Text => true,
        }
    }
}

/// Call its methods in the order of a line's parts.
#[derive(Default)]
pub struct LineWriter {
    pub text: String,
    pub fields: usize,
}

impl LineWriter {
    pub fn start(&mut self, measurement: &str) -> Result<(), Fault> {
        self.text.clear();
        self.fields = 0;
        match measurement.as_bytes() {
            [] => Err(Fault::Row("the row has no measurement".into())),
            [b'#', ..] => Err(unspellable(measurement)),
            _ => self.name(measurement, &[',', ' ']),
        }
    }

    pub fn tag(&mut self, key: &str, value: &str) -> Result<(), Fault> {
        self.key(',', key)?;
        self.name(value, &[',', ' ', '='])
    }

    pub fn field(&mut self, key: &str, value: &str, kind: Type) -> Result<(), Fault> {
        self.key(if self.fields == 0 { ' ' } else { ',' }, key)?;
        self.fields += 1;
        let word = value.trim();
        let bad = |expected| {
            Fault::Row(format!("the value {} of {} is not {expected}", shown(value), shown(key)))
        };
        match kind {
            Type::Text => {
                self.text.push('"');
                self.escaped(value, &['"', '\\']);
                self.text.push('"');
            }
            Type::Float | Type::Integer if kind.fits(word) => self.text.push_str(word),
            Type::Boolean if kind.fits(word) => self.text.push_str(&word[..1]),
            Type::Float => return Err(bad("a number")),
            Type::Integer => return Err(bad("an integer")),
            Type::Boolean => return Err(bad("true or false")),
        }
        Ok(())
    }

    pub fn finish(&mut self, nanos: i64) {
        self.text.extend([" ", itoa::Buffer::new().format(nanos), "\n"]);
    }

    fn key(&mut self, before: char, key: &str) -> Result<(), Fault> {
        if key.is_empty() {
            return Err(Fault::Row("the row has no field name".into()));
        }
        self.text.push(before);
        self.name(key, &[',', ' ', '='])?;
        self.text.push('=');
        Ok(())
    }

    fn name(&mut self, name: &str, special: &[char]) -> Result<(), Fault> {
        // A last backslash would swallow what ends the name.
        if name.ends_with('\\') || name.contains(char::is_control) {
            return Err(unspellable(name));
        }
        self.escaped(name, special);
        Ok(())
    }

    fn escaped(&mut self, text: &str, special: &[char]) {
        for character in text.chars() {
            self.text.extend(special.contains(&character).then_some('\\'));
            self.text.push(character);
        }
    }
}

fn unspellable(name: &str) -> Fault {
    Fault::Row(format!("the name {} cannot be spelled in line protocol", shown(name)))
}
