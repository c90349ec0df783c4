//! The HTTP API. `routes` lists it.

mod admin;
mod alerts;
mod console;
mod middleware;
mod openapi;
mod read;
mod request;
mod response;
mod routes;
mod server;
mod status;
mod write;

pub use self::admin::enrollment::WhichTokens;
pub use self::middleware::origin::Origins;
pub use self::middleware::upgrade::WebSockets;
pub use self::response::formats;
pub use self::routes::router;
pub use self::server::serve;
pub use self::status::monitoring::Monitor;
pub use self::write::Writes;
pub use self::write::commands::Commanding;
