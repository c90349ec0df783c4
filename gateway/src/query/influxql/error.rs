//! Why a statement has no answer.

use crate::base::limits::INFLUXQL_BYTES_MAX;
use crate::query::QueryError;
use crate::query::series::IndexError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error(
        "the statement needs more than {} MiB of memory; ask for fewer series, a shorter range or other buckets",
        INFLUXQL_BYTES_MAX >> 20
    )]
    TooLarge,
    #[error("other queries hold the memory that this statement needs; ask again")]
    NoMemory,
    #[error("not executed")]
    NotExecuted,
    #[error("the client stopped reading")]
    Abandoned,
    #[error(transparent)]
    Query(#[from] QueryError),
}

pub type Result<T> = std::result::Result<T, Error>;

pub fn invalid(cause: impl ToString) -> Error {
    Error::Invalid(cause.to_string())
}

impl From<saltline_engine::Error> for Error {
    fn from(error: saltline_engine::Error) -> Self {
        Self::Query(error.into())
    }
}

impl From<IndexError> for Error {
    fn from(error: IndexError) -> Self {
        match error {
            IndexError::Engine(error) => error.into(),
            IndexError::TooLarge => invalid(error),
        }
    }
}
