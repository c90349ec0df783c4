//! Why an admin's change was not made.

#[derive(Debug, thiserror::Error)]
pub enum EditError {
    /// It would cost data that the request has not given up.
    #[error("{0}")]
    Conflict(String),
    #[error(transparent)]
    Engine(#[from] saltline_engine::Error),
}
