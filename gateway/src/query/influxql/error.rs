//! Why a statement has no answer.

use saltline_engine::Gap;

use crate::base::limits::INFLUXQL_BYTES_MAX;
use crate::query::QueryError;
use crate::query::error::named;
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
    #[error("damage may have cost points of {}; have an admin accept the loss (saltline losses)", named(.0))]
    Lost(Vec<Gap>),
    #[error(transparent)]
    Query(QueryError),
}

pub type Result<T> = std::result::Result<T, Error>;

pub fn invalid(cause: impl ToString) -> Error {
    Error::Invalid(cause.to_string())
}

impl From<QueryError> for Error {
    fn from(error: QueryError) -> Self {
        match error {
            QueryError::Lost(gaps) => Self::Lost(gaps),
            QueryError::Engine(saltline_engine::Error::Lost(gap)) => Self::Lost(vec![gap]),
            other => Self::Query(other),
        }
    }
}

impl From<saltline_engine::Error> for Error {
    fn from(error: saltline_engine::Error) -> Self {
        QueryError::from(error).into()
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
