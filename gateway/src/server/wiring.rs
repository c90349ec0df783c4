//! Builds each part from the settings, gives it the others that it needs, and starts it.

use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use futures_util::FutureExt;
use futures_util::future::OptionFuture;
use saltline_engine::Engine;
use saltline_engine::embedded::{self, Embedded};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::engine_choice::{EngineChoice, embedded_options, open_hbase};
use super::settings::Settings;
use crate::alerts::{self, Alerts};
use crate::backup::{self, ContinuousBackup};
use crate::base::budget::Pools;
use crate::base::metrics::Metrics;
use crate::ingest::{self, Ingest};
use crate::net::acceptor::Acceptor;
use crate::net::connections::{ConnectionLimiter, Protocol, SocketLimits};
use crate::net::listeners::{self, Listeners};
use crate::net::receive::ReceiveBudget;
use crate::net::{broker, http, mqtt, notices, tls};
use crate::query::Queries;
use crate::query::influxql::InfluxQl;
use crate::query::live::Live;
use crate::query::series::SeriesIndex;
use crate::store::access::{Access, Auth, Mode, admin_file};
use crate::store::commands::Commands;
use crate::store::raw::RawLog;
use crate::store::rejects::RejectLog;
use crate::store::retention::Retention;
use crate::store::series_news::SeriesNews;

/// What a running gateway is still told things through.
pub struct Parts {
    pub ingest: Arc<Ingest>,
    pub alerts: Arc<Alerts>,
    pub metrics: Arc<Metrics>,
    pub backup: Option<ContinuousBackup>,
}

pub fn listener_options(settings: &Settings) -> listeners::Options<'_> {
    let Settings { tls_cert, tls_key, tls_client_ca, tls_client_crl, .. } = settings.clone();
    listeners::Options {
        mqtt: settings.mqtt_listener(),
        http: &settings.http,
        mqtts: settings.mqtts.as_deref(),
        https: settings.https.as_deref(),
        auth: settings.auth(),
        allow_plaintext: settings.allow_plaintext,
        tls: tls::Options { tls_cert, tls_key, tls_client_ca, tls_client_crl },
    }
}

pub async fn start(
    settings: &Settings,
    listeners: Listeners,
    engine: Arc<dyn Engine>,
    tasks: &TaskTracker,
    stopping: &CancellationToken,
) -> anyhow::Result<Parts> {
    let Listeners { mqtt, http, mqtts, https, certificates, mode } = listeners;
    let until_stopped = |task| drop(tasks.spawn(stopping.clone().run_until_cancelled_owned(task)));
    let max_message_bytes = settings.max_message_bytes();
    let pools = Pools::split(settings.max_buffers.as_u64().try_into().unwrap_or(usize::MAX));
    let metrics = Arc::<Metrics>::default();

    let (own, rules) = (settings.retention, settings.retention_rule.clone());
    let retention =
        Retention::open(engine.clone(), own, rules, &settings.confirm_retention).await?;

    let rejects = Arc::new(RejectLog::new(engine.clone(), settings.max_rejects.as_u64()));
    let access = Arc::new(Access::new(mode, engine.clone(), metrics.refused_logins.clone()));
    match admin_file::ensure(&settings.data, &access.tokens).await {
        // An open gateway needs it for nothing else, and on HBase may have no folder to write.
        Err(error) if mode != Mode::Tokens => {
            tracing::warn!("there is no admin token to make tokens with: {error:#}");
        }
        // With no room for it, the tokens that there are must still get answers.
        Err(error) if engine.ready().await.is_err() && !engine.is_shared() => {
            tracing::error!(
                "there is no admin token until a start with room on the disk: {error:#}"
            );
        }
        outcome => outcome?,
    }

    let backup = settings.backup_to.clone().map(|location| {
        let (keep, folder, metrics) =
            (settings.backup_keep, settings.data.clone(), metrics.backup.clone());
        ContinuousBackup::start(engine.clone(), backup::Options { location, keep, folder, metrics })
    });
    let backup = OptionFuture::from(backup).await.transpose()?;

    let live = Arc::new(Live::new(pools.backlogs.clone(), metrics.live_readers.clone()));
    let decoder = settings.decoder();
    let news = engine.is_shared().then(|| Arc::new(SeriesNews::new(engine.clone())));
    if let Some(news) = &news {
        until_stopped(live.clone().hear_deletes(news.clone()).boxed());
    }
    let index = SeriesIndex::new(engine.clone(), retention.clone(), &decoder.line, news.clone());
    let index = Arc::new(index);
    let filter = Arc::<alerts::Filter>::default();
    let options = ingest::Options {
        decoder,
        max_future: settings.max_future,
        max_devices: settings.max_devices,
        max_metrics: settings.max_metrics,
        raw: Arc::new(RawLog::open(engine.clone(), retention.clone(), settings.keep_raw).await?),
        pool: pools.decoded,
        listeners: vec![metrics.clone(), live.clone(), index.clone(), filter.clone()],
        news,
    };
    let ingest =
        Ingest::new(engine.clone(), retention.clone(), rejects.clone(), metrics.clone(), options);
    let ingest = Arc::new(ingest);
    let queries =
        Arc::new(Queries::new(engine.clone(), retention.clone(), live, settings.timezone.clone()));
    let can_deliver = mqtt.is_some() || mqtts.is_some() || engine.is_shared();
    let options = alerts::Options {
        configured: settings.alert.clone(),
        can_publish: can_deliver,
        filter,
        retention: retention.clone(),
        metrics: metrics.alerts.clone(),
    };
    let alerts = Alerts::open(engine.clone(), queries.clone(), options).await;
    let alerts = Arc::new(alerts.context("the alerts cannot be set up")?);
    until_stopped(ingest.clone().maintain().boxed());
    until_stopped(index.clone().maintain().boxed());
    let influxql = Arc::new(InfluxQl::new(queries.clone(), index));
    ingest.warm_up().await;
    // On a shared store that may have to wait for a lease, and is left to the background.
    if !engine.is_shared()
        && let Err(error) = ingest.finish_step().await
    {
        tracing::error!(
            "an interrupted repair leaves a gap in a device's points until it is finished: {error}"
        );
    }
    if let Err(error) = ingest.end_direct_nodes().await {
        tracing::warn!("the Sparkplug nodes of the last run could not be set offline: {error}");
    }

    let options = broker::Options {
        brokers: &settings.subscribe,
        sparkplug_host: settings.sparkplug_host.as_ref(),
        folder: &settings.data,
        allow_plaintext: settings.allow_plaintext,
        max_message_bytes,
        warnings: metrics.broker_warnings.clone(),
    };
    let brokers = broker::start(options, &ingest, &engine, tasks, stopping).await?;
    let receiving = Arc::new(ReceiveBudget::new(pools.incoming, settings.max_stall));
    let limiter = ConnectionLimiter::new(settings.max_mqtt_connections, settings.max_http_requests);
    let sockets = Arc::new(SocketLimits {
        limiter: Arc::new(limiter),
        pool: pools.connections.clone(),
        max_stall: settings.max_stall,
        waiting_queries: queries.waiting.clone(),
        stopping: stopping.clone(),
    });
    let acceptor = |listener, protocol, tls, connections| {
        let (sockets, refusals) = (sockets.clone(), access.refusals.clone());
        Acceptor {
            listener,
            protocol,
            tls,
            sockets,
            refusals,
            connections,
            handshakes: JoinSet::new(),
        }
    };

    let bytes = |size: bytesize::ByteSize| size.as_u64().try_into().unwrap_or(usize::MAX);
    let options = mqtt::Options {
        max_queue: bytes(settings.max_queue),
        max_queues: bytes(settings.max_queues),
        max_retained: bytes(settings.max_retained),
        backlogs: pools.backlogs,
        connections: pools.connections,
        metrics: metrics.broker.clone(),
    };
    let hub = Arc::new(mqtt::Hub::new(engine.clone(), options).await?);
    let follower = hub.load().await?;
    let commands = Arc::new(Commands::new(engine.clone()));
    until_stopped(commands.clone().maintain().boxed());
    let host = settings.sparkplug_host.as_ref().map(|id| mqtt::Host::new(id, &*engine));
    let service = Arc::new(mqtt::Service {
        host: OptionFuture::from(host).await,
        ingest: ingest.clone(),
        access: access.clone(),
        hub: hub.clone(),
        sockets: sockets.clone(),
        receiving: receiving.clone(),
        max_packet_bytes: max_message_bytes,
        max_keep_alive: settings.max_keep_alive,
    });
    let (upkeep, folder) = (service.clone(), (!engine.is_shared()).then(|| settings.data.clone()));
    let min_free = settings.min_free.map(|size| size.as_u64());
    until_stopped(async move { upkeep.maintain(folder, min_free).await }.boxed());
    until_stopped(async move { hub.follow(follower).await }.boxed());
    until_stopped(mqtt::deliver_commands(commands.clone(), service.hub.clone()).boxed());
    let health = brokers.clone();
    until_stopped(alerts.clone().maintain(move || health.fault().is_some()).boxed());
    until_stopped(notices::deliver(alerts.clone(), service.hub.clone()).boxed());
    let mqtt_address = mqtt.as_ref().map(TcpListener::local_addr).transpose()?;
    let mqtts_address = mqtts.as_ref().map(TcpListener::local_addr).transpose()?;
    let web_sockets = http::WebSockets {
        service: (mqtt.is_some() || mqtts.is_some()).then(|| service.clone()),
        connections: metrics.mqtt_connections.clone(),
        tasks: tasks.clone(),
        stopping: stopping.clone(),
    };
    for (listener, tls) in [(mqtt, None), (mqtts, certificates.clone())] {
        let Some(listener) = listener else { continue };
        let acceptor = acceptor(listener, Protocol::Mqtt, tls, metrics.mqtt_connections.clone());
        tasks.spawn(mqtt::serve(acceptor, service.clone(), tasks.clone(), stopping.clone()));
    }

    let commanding =
        Arc::new(http::Commanding { commands, receiving: receiving.clone(), can_deliver });
    let parts =
        Parts { ingest: ingest.clone(), alerts: alerts.clone(), metrics: metrics.clone(), backup };
    let writes = http::Writes { ingest, receiving, commanding, alerts, max_message_bytes };
    let origins = http::Origins {
        mode,
        allows_proxies: settings.auth == Auth::Open,
        allowed_hosts: settings.allowed_hosts.clone(),
    };
    let monitor = http::Monitor {
        metrics: metrics.clone(),
        engine,
        rejects,
        folder: settings.data.as_path().into(),
        http: http.local_addr()?,
        mqtt: mqtt_address,
        mqtts: mqtts_address,
        started: Instant::now(),
    };
    let router =
        http::router(writes, influxql, access.clone(), origins, monitor, brokers, web_sockets);
    for (listener, tls) in [(Some(http), None), (https, certificates.clone())] {
        let Some(listener) = listener else { continue };
        let acceptor = acceptor(listener, Protocol::Http, tls, metrics.http_connections.clone());
        tasks.spawn(http::serve(acceptor, router.clone(), stopping.clone()));
    }

    until_stopped(async move { sockets.limiter.sweep().await }.boxed());
    until_stopped(async move { access.tokens.watch().await }.boxed());
    if let Some(certificates) = certificates {
        until_stopped(certificates.watch().boxed());
    }
    Ok(parts)
}

pub async fn open_engine(settings: &Settings) -> anyhow::Result<Arc<dyn Engine>> {
    Ok(match &settings.engine {
        EngineChoice::Embedded => {
            let min_free_bytes = settings.min_free.map(|size| size.as_u64());
            let bulk_bytes = settings.max_rejects.as_u64();
            let options = embedded::Options { min_free_bytes, bulk_bytes, ..embedded_options() };
            Arc::new(Embedded::open(&settings.data, options).await?)
        }
        EngineChoice::HBase(location) => Arc::new(open_hbase(location).await?),
    })
}
