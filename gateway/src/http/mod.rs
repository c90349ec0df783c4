//! The HTTP API.

mod aggregate;
mod batch;
mod body;
mod connection;
mod console;
mod devices;
pub mod formats;
mod guard;
mod health;
mod influx;
mod json;
mod latest;
mod lifecycle;
mod live;
mod monitoring;
mod openapi;
mod origin;
mod params;
mod pieces;
mod points;
mod problem;
mod reject_causes;
mod rejects;
mod selection;
mod tags;
mod tokens;
mod turns;
mod write;

use std::sync::Arc;

use axum::extract::State;
use axum::{Router, middleware};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use utoipa_axum::routes;

use self::guard::Need;
use self::problem::Problem;
use crate::gateway::Gateway;
use crate::tls::{Certificates, Peer};

type Shared = State<Arc<Gateway>>;

/// Answers requests until `stopping`, then finishes those that have begun.
pub async fn serve(
    listener: TcpListener,
    tls: Option<Arc<Certificates>>,
    gateway: Arc<Gateway>,
    stopping: CancellationToken,
) {
    let listener = connection::Listener { listener, tls, gateway: gateway.clone() };
    if let Err(error) =
        axum::serve(listener, router(gateway).into_make_service_with_connect_info::<Peer>())
            .with_graceful_shutdown(stopping.cancelled_owned())
            .await
    {
        tracing::error!("the HTTP listener stopped: {error}");
    }
}

fn router(gateway: Arc<Gateway>) -> Router {
    let routes = [
        (Need::Read, routes!(devices::list)),
        (Need::ReadDevice, routes!(devices::latest)),
        (Need::Read, routes!(latest::list)),
        (Need::Read, routes!(aggregate::read)),
        (Need::ReadDevice, routes!(points::read)),
        (Need::Write, routes!(write::points)),
        (Need::Write, routes!(batch::write)),
        (Need::Admin, routes!(lifecycle::delete)),
        (Need::Admin, routes!(lifecycle::backup)),
        (Need::ReadDevice, routes!(live::follow)),
        (Need::ReadDevice, routes!(tags::read)),
        (Need::WriteDevice, routes!(tags::replace)),
        (Need::WriteDevice, routes!(tags::merge)),
        (Need::Admin, routes!(rejects::list)),
        (Need::Admin, routes!(rejects::replay)),
        (Need::Admin, routes!(reject_causes::list)),
        (Need::Admin, routes!(tokens::create)),
        (Need::Admin, routes!(tokens::list)),
        (Need::Admin, routes!(tokens::revoke)),
        (Need::Write, routes!(influx::write)),
        (Need::Write, routes!(influx::write_v2)),
        (Need::Nothing, routes!(influx::ping)),
        (Need::Read, routes!(monitoring::status)),
        (Need::ReadAll, routes!(monitoring::metrics)),
        (Need::Nothing, routes!(health::alive)),
        (Need::Nothing, routes!(health::ready)),
        (Need::Nothing, routes!(console::page)),
        (Need::Nothing, routes!(console::file)),
        (Need::Nothing, routes!(openapi::describe)),
    ];
    let (router, needs) = openapi::router(routes);
    router
        .layer(middleware::from_fn_with_state(gateway.clone(), turns::count_query))
        .layer(middleware::from_fn_with_state((gateway.clone(), Arc::new(needs)), guard::guard))
        .layer(middleware::from_fn_with_state(gateway.clone(), origin::guard))
        .layer(middleware::from_fn(turns::count_request))
        .layer(middleware::from_fn_with_state(gateway.clone(), monitoring::measure))
        .with_state(gateway)
}
