//! Every route, with the right that it needs and the state that its handler gets.

use std::sync::Arc;

use axum::Router;
use axum::middleware::from_fn_with_state;
use utoipa_axum::router::UtoipaMethodRouter;
use utoipa_axum::routes;

use super::admin::{boards, enrollment, lifecycle, losses, rejects, repairs, tokens};
use super::alerts::{definitions, incidents};
use super::middleware::auth::{self, Need};
use super::middleware::limits::{self, OpenRequests};
use super::middleware::measure;
use super::middleware::origin::{self, Origins};
use super::middleware::upgrade::{self, WebSockets};
use super::read::{aggregate, count, devices, influxql, live, messages, points, tag_history};
use super::status::monitoring::{self, Monitor};
use super::status::{health, influx_probes};
use super::write::{self, Writes, commands, influx, tags};
use super::{console, openapi};
use crate::net::broker::BrokerHealth;
use crate::query::influxql::InfluxQl;
use crate::store::access::Access;
use crate::store::boards::Boards;

pub fn router(
    writes: Writes,
    influxql: Arc<InfluxQl>,
    access: Arc<Access>,
    origins: Origins,
    monitor: Monitor,
    brokers: Arc<BrokerHealth>,
    web_sockets: WebSockets,
) -> Router {
    let stopping = web_sockets.stopping.clone();
    let (writes, monitor, open) = (Arc::new(writes), Arc::new(monitor), OpenRequests::default());
    let (ingest, engine, log) = (&writes.ingest, &monitor.engine, &monitor.rejects);
    let queries = influxql.queries.clone();
    let alerts = (writes.alerts.clone(), writes.receiving.clone());
    let saved = Arc::new(Boards::new(engine.clone()));
    let in_slot = |(need, (schemas, paths, handler)): (Need, UtoipaMethodRouter)| {
        let slot = from_fn_with_state(queries.clone(), limits::count_query);
        (need, (schemas, paths, handler.route_layer(slot)))
    };
    let in_step = |(need, (schemas, paths, handler)): (Need, UtoipaMethodRouter)| {
        let step = from_fn_with_state(queries.clone(), limits::hold_memory);
        (need, (schemas, paths, handler.route_layer(step)))
    };
    let (router, needs) = openapi::router([
        in_step(route(Need::Read, routes!(devices::list), &queries)),
        in_step(route(Need::ReadDevice, routes!(devices::latest), &queries)),
        in_step(route(Need::Read, routes!(devices::list_latest), &queries)),
        route(Need::ReadDevice, routes!(devices::tags), &queries),
        in_step(route(Need::ReadDevice, routes!(tag_history::read), &queries)),
        route(Need::Read, routes!(aggregate::read), &queries),
        in_slot(route(Need::ReadDevice, routes!(points::read), &queries)),
        route(Need::ReadDevice, routes!(count::read), &queries),
        route(Need::ReadDevice, routes!(live::follow), &(queries.clone(), stopping.clone())),
        route(
            Need::Token,
            routes!(influxql::get, influxql::post),
            &(influxql, writes.receiving.clone()),
        ),
        route(Need::Write, routes!(write::points::json), &writes),
        route(Need::Write, routes!(write::points::batch), &writes),
        route(Need::Write, routes!(influx::write), &writes),
        route(Need::Write, openapi::alias(routes!(influx::write), "/api/v2/write", "_v2"), &writes),
        route(Need::Write, routes!(influx::settings), &writes),
        route(Need::WriteDevice, routes!(tags::replace), &writes),
        route(Need::WriteDevice, routes!(tags::merge), &writes),
        route(Need::Command, routes!(commands::send), &writes.commanding),
        in_step(route(Need::ReadCommands, routes!(commands::list), &writes.commanding)),
        in_step(route(Need::Read, routes!(definitions::list), &alerts)),
        in_step(route(Need::Read, routes!(definitions::read), &alerts)),
        route(Need::Admin, routes!(definitions::save), &alerts),
        route(Need::Admin, routes!(definitions::delete), &alerts),
        route(Need::Admin, routes!(definitions::mute, definitions::unmute), &alerts),
        route(Need::Read, routes!(incidents::try_out), &alerts),
        in_step(route(Need::Read, routes!(incidents::list), &alerts)),
        route(Need::Admin, routes!(incidents::acknowledge), &alerts),
        route(Need::Admin, routes!(lifecycle::delete), ingest),
        route(Need::Admin, routes!(lifecycle::backup), ingest),
        route(
            Need::Admin,
            routes!(repairs::run),
            &(writes.clone(), queries.clone(), stopping.clone()),
        ),
        in_step(route(Need::ReadDevice, routes!(messages::list), &ingest.raw)),
        in_step(route(Need::Read, routes!(losses::list), engine)),
        route(Need::Admin, routes!(losses::accept), engine),
        in_step(route(Need::Admin, routes!(rejects::list), log)),
        route(Need::Admin, routes!(rejects::causes), log),
        route(Need::Admin, routes!(rejects::replay), &(ingest.clone(), stopping)),
        route(Need::Admin, routes!(rejects::dismiss), ingest),
        route(Need::Admin, routes!(rejects::dismiss_one), ingest),
        route(Need::Nothing, routes!(tokens::admin_file), &monitor.folder),
        route(
            Need::AdminToken,
            routes!(tokens::create),
            &(access.clone(), writes.receiving.clone()),
        ),
        route(Need::AdminToken, routes!(enrollment::enroll), &(access.clone(), writes.clone())),
        route(Need::Admin, routes!(tokens::list), &access),
        route(Need::Admin, routes!(tokens::revoke), &access),
        in_step(route(Need::Read, routes!(boards::list), &(saved.clone(), queries.clone()))),
        route(Need::Read, routes!(boards::read), &(saved.clone(), queries.clone())),
        route(Need::Admin, routes!(boards::save), &(saved.clone(), writes.receiving.clone())),
        route(Need::Admin, routes!(boards::delete), &saved),
        route(Need::Nothing, routes!(influx_probes::ping), &()),
        route(Need::Nothing, routes!(influx_probes::health), engine),
        route(Need::Nothing, routes!(influx_probes::ready), &(engine.clone(), monitor.started)),
        route(Need::Read, routes!(monitoring::status), &monitor),
        route(Need::ReadAll, routes!(monitoring::metrics), &monitor),
        route(Need::Nothing, routes!(health::alive), &open),
        route(Need::Nothing, routes!(health::ready), &(engine.clone(), brokers)),
        route(Need::Nothing, routes!(console::page), &()),
        route(Need::Nothing, routes!(console::file), &()),
        route(Need::Nothing, routes!(openapi::describe), &()),
    ]);
    router
        .layer(from_fn_with_state((access, Arc::new(needs)), auth::guard))
        .layer(from_fn_with_state(Arc::new(web_sockets), upgrade::accept))
        .layer(from_fn_with_state(Arc::new(origins), origin::guard))
        .layer(from_fn_with_state(open, limits::count_request))
        .layer(from_fn_with_state(monitor.metrics.clone(), measure::measure))
}

fn route<S: Clone + Send + Sync + 'static>(
    need: Need,
    (schemas, paths, handler): UtoipaMethodRouter<S>,
    state: &S,
) -> (Need, UtoipaMethodRouter) {
    (need, (schemas, paths, handler.with_state(state.clone())))
}
