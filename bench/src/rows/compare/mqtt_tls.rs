//! The MQTT load over TLS, from devices that each log in as themselves.

use std::fs;
use std::net::SocketAddr;

use anyhow::{Result, ensure};

use super::mqtt::{PIPELINED, compare_with_mosquitto, record_offer};
use crate::base::mqtt::Login;
use crate::base::process::free_addresses;
use crate::base::tls::Certificate;
use crate::config::{Config, RUNS};
use crate::load::mqtt::Connections;
use crate::report::Row;
use crate::rows::{Runner, tolerate_peer_failure};
use crate::servers::broker::{Broker, MOSQUITTOS};
use crate::servers::database::Database;
use crate::servers::gateway::{Gateway, SALTLINE};
use crate::workload::Workload;

pub fn run(runner: &mut Runner) -> Result<()> {
    let config = runner.config;
    // A device's token covers no other device, so there is one for each connection.
    let (devices, points) = (PIPELINED.connections, config.day().points());
    let workload = Workload::new(devices, (points / u64::from(devices)) as u32);
    let certificate = Certificate::make(config.gateway_program()?, config.scratch()?)?;
    let mut row = PIPELINED.row("mqtt-tls", ", TLS and a login for each device");
    for _ in 0..config.runs(RUNS) {
        let logins = store(config, &workload, &certificate, &mut row)?;
        for peer in MOSQUITTOS {
            let broker = Broker::mosquitto_with_tls(config, peer, &certificate, &logins);
            let result = broker.and_then(|broker| {
                let fleet = connect(broker.address, &certificate, &logins)?;
                record_offer(runner, &broker, fleet, &workload, peer, &mut row)
            });
            tolerate_peer_failure(peer, result, [&mut row])?;
        }
    }
    compare_with_mosquitto(&mut row, 8.0);
    runner.add([row]);
    Ok(())
}

/// Returns the devices' logins, so that the peer gets the same.
fn store(
    config: &Config,
    workload: &Workload,
    certificate: &Certificate,
    row: &mut Row,
) -> Result<Vec<Login>> {
    let (folder, [address]) = (config.scratch()?, free_addresses()?);
    let settings = folder.path().join("saltline.toml");
    fs::write(&settings, "auth = 'required'")?;
    let mut gateway = Gateway::start_in(config, folder, |serve, _| {
        serve.arg("--config").arg(&settings).args(["--mqtts", &address.to_string()]);
        serve.arg("--tls-cert").arg(&certificate.chain).arg("--tls-key").arg(&certificate.key);
        Ok(())
    })?;
    let login = |user: String| Ok(Login { password: gateway.device_token(&user)?, user });
    let ids = (0..workload.devices).map(|device| workload.device_id(device));
    let logins = ids.map(login).collect::<Result<Vec<_>>>()?;

    let mut fleet = connect(address, certificate, &logins)?;
    let ((outcome, background), usage) =
        gateway.process.measure(|| gateway.finish(fleet.publish(workload, config.sustained())?))?;
    drop(fleet);
    // The read-back follows a restart, and sends no token.
    fs::write(&settings, "auth = 'open'")?;
    let check = gateway.close(&outcome.of(workload))?.check;
    row.record(SALTLINE, outcome.rate()).usage(usage).note(format!("{check}; {background}"));
    Ok(logins)
}

/// Fails if the server would have let anyone in.
fn connect(
    address: SocketAddr,
    certificate: &Certificate,
    logins: &[Login],
) -> Result<Connections> {
    let log_in = |logins: &[Login]| {
        Connections::log_in(address, &certificate.trust, logins, PIPELINED.in_flight)
    };
    let wrong = Login { password: "wrong".into(), ..logins[0].clone() };
    ensure!(log_in(&[wrong]).is_err(), "the server accepted a wrong password");
    log_in(logins)
}
