//! The HTTP client under `Reader` and under the `saltline` commands. It is no part of the SDK's API.

#![allow(missing_docs)]

mod client;
mod error;
mod request;

pub use client::{Client, Options, Params};
pub use error::Error;
pub use request::{ID_HEADER, Request, Response, TIMEOUT};
pub use reqwest::{Method, StatusCode};
