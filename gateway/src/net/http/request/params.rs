//! Path and query parameters. One that no handler asks for is an error, so a typo is never ignored.

use std::fmt::Display;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use clap::ValueEnum;
use saltline_sdk::NAME_BYTES_MAX;
use utoipa::IntoParams;

use crate::net::http::response::problem::Problem;

const FORM_FIELDS_MAX: usize = 100;

/// Declares query parameters, for the handler that [takes](Params::take) them and for the OpenAPI description.
///
/// A field's name is its parameter's, and after the `=` stands the method of [`Params`] that reads it.
/// A test sends each one's example.
macro_rules! query_params {
    ($($visibility:vis struct $group:ident {
        $($(#[$description:meta])* $name:ident: $kind:ty = $read:ident($($argument:expr)?),)*
    })*) => {$(
        #[derive(utoipa::IntoParams)]
        #[into_params(parameter_in = Query)]
        $visibility struct $group {
            $($(#[$description])* #[param(required = false)] pub $name: $kind,)*
        }

        impl TryFrom<&mut Params> for $group {
            type Error = Problem;

            fn try_from(params: &mut Params) -> Result<Self, Problem> {
                $(let $name = params.$read(stringify!($name).trim_start_matches("r#"), $($argument)?)?;)*
                Ok(Self { $($name),* })
            }
        }
    )*};
}
pub(crate) use query_params;

#[derive(Debug, thiserror::Error)]
#[error("this is not the `next` of an earlier page")]
pub struct InvalidCursor;

#[derive(IntoParams)]
#[into_params(names("device"), parameter_in = Path)]
pub struct DeviceId(
    /// The device's id, percent-encoded.
    #[param(example = "boiler-1")]
    pub String,
);

impl<S: Send + Sync> FromRequestParts<S> for DeviceId {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Problem> {
        let id = Path::from_request_parts(parts, state).await;
        id.map(|Path(id)| Self(id))
            .map_err(|_| Problem::bad_request("the device id is not percent-encoded UTF-8"))
    }
}

/// The query parameters that have not been taken yet.
pub struct Params(Vec<(String, String)>);

impl<S: Sync> FromRequestParts<S> for Params {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, Problem> {
        let query = form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        Ok(Self(query.into_owned().collect()))
    }
}

impl Params {
    /// Adds those of a form, in place of any with the same names.
    pub fn override_with(&mut self, form: &[u8]) {
        let form = Vec::from_iter(form_urlencoded::parse(form).into_owned().take(FORM_FIELDS_MAX));
        self.0.retain(|(name, _)| form.iter().all(|(other, _)| other != name));
        self.0.extend(form);
    }

    /// A group that [`query_params`] declares.
    pub fn take<T: for<'a> TryFrom<&'a mut Self, Error = Problem>>(
        &mut self,
    ) -> Result<T, Problem> {
        T::try_from(self)
    }

    /// Every value of a repeatable parameter.
    pub fn all(&mut self, name: &str) -> Result<Vec<String>, Problem> {
        Ok(self.0.extract_if(.., |(key, _)| key == name).map(|(_, value)| value).collect())
    }

    pub fn text(&mut self, name: &str) -> Result<Option<String>, Problem> {
        let mut values = self.all(name)?;
        if values.len() > 1 {
            Err(Problem::bad_request(format!("{name} is given twice")))
        } else {
            Ok(values.pop())
        }
    }

    pub fn parsed<T, E: Display>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Problem> {
        self.text(name)?.map(|text| parse(&text).map_err(|error| invalid(name, error))).transpose()
    }

    /// Like [`parsed`](Self::parsed), for a repeatable parameter.
    pub fn each<T, E: Display>(
        &mut self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Vec<T>, Problem> {
        self.all(name)?
            .iter()
            .map(|text| parse(text).map_err(|error| invalid(name, error)))
            .collect()
    }

    /// One of an enum's words.
    pub fn choice<T: ValueEnum>(&mut self, name: &str) -> Result<Option<T>, Problem> {
        self.text(name)?.map(|text| choose(name, &text)).transpose()
    }

    /// True for `name`, `name=true` and `name=1`.
    pub fn flag(&mut self, name: &str) -> Result<bool, Problem> {
        match self.text(name)?.as_deref() {
            Some("" | "true" | "1") => Ok(true),
            Some("false" | "0") | None => Ok(false),
            Some(text) => Err(invalid(name, format!("{text:?} is neither true nor false"))),
        }
    }

    /// A number from 1 to `most`.
    pub fn count(&mut self, name: &str, most: usize) -> Result<Option<usize>, Problem> {
        let Some(text) = self.text(name)? else { return Ok(None) };
        match text.parse() {
            Ok(count @ 1..) if count <= most => Ok(Some(count)),
            Ok(1..) => Err(invalid(name, format!("at most {most} fit in a page"))),
            _ => Err(invalid(name, format!("{text:?} is not a whole number above 0"))),
        }
    }

    /// A parameter that is a device id, or part of one.
    pub fn id_part(&mut self, name: &str) -> Result<Option<String>, Problem> {
        match self.text(name)? {
            Some(text) if text.len() > NAME_BYTES_MAX => {
                Err(invalid(name, format!("no device id is longer than {NAME_BYTES_MAX} bytes")))
            }
            text => Ok(text),
        }
    }

    /// A name as InfluxDB's clients send it: an empty one is none.
    pub fn name(&mut self, name: &str) -> Result<Option<String>, Problem> {
        match self.text(name)? {
            Some(text) if text.len() > NAME_BYTES_MAX => {
                Err(Problem::bad_request(format!("{name} is over {NAME_BYTES_MAX} bytes")))
            }
            text => Ok(text.filter(|text| !text.is_empty())),
        }
    }

    pub fn finish(self) -> Result<(), Problem> {
        self.0.first().map_or(Ok(()), |(name, _)| {
            Err(Problem::bad_request(format!("unknown parameter {name:?}")))
        })
    }
}

pub fn invalid(name: &str, fault: impl Display) -> Problem {
    Problem::bad_request(format!("{name}: {fault}"))
}

/// Reads one of an enum's words, in any letter case.
pub fn choose<T: ValueEnum>(name: &str, text: &str) -> Result<T, Problem> {
    T::from_str(text, true).map_err(|_| {
        let words = T::value_variants()
            .iter()
            .filter_map(|word| Some(word.to_possible_value()?.get_name().to_owned()));
        invalid(name, format!("{text:?} is not one of {}", words.collect::<Vec<_>>().join(", ")))
    })
}
