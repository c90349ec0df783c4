//! `saltline demo`: a gateway, and a simulated fleet that writes to it through the SDK.

mod fleet;

use std::time::Duration;

use saltline_engine::embedded::Embedded;
use saltline_sdk::http::{self, Method, Params};
use saltline_sdk::{Client, ClientBuilder, Timestamp};
use serde_json::json;

use self::fleet::{Device, fleet};
use super::connection::Connection;
use super::output::{Format, print_answer};
use super::serve;
use crate::server::Server;
use crate::server::settings::USUAL_HTTP;
use crate::store::access::admin_file;

const SECOND: Duration = Duration::from_secs(1);
const HISTORY_SECONDS: u32 = 3600;

pub fn run(args: serve::Args) -> anyhow::Result<()> {
    let scratch = tempfile::Builder::new().prefix("saltline-demo-").tempdir()?;
    let data = scratch.path().join("data");
    serve::run_until(args, Some(data.clone()), async |server| {
        let is_temporary = Embedded::exists(&data);
        let mqtt = server.mqtt.ok_or_else(|| anyhow::anyhow!("the demo needs --mqtt"))?;
        let token =
            server.admin_token_folder.as_deref().map(admin_file::read).transpose()?.flatten();
        // Whatever the listener's address, it is on this machine.
        let builder = Client::builder(format!("mqtt://{mqtt}")).allow_plaintext(true);
        let client =
            token.iter().fold(builder, ClientBuilder::token).open(scratch.path().join("spool"))?;
        let mut fleet = fleet();
        let connection = Connection {
            url: format!("http://{}", server.http),
            token,
            allow_plaintext: true,
            ..Connection::default()
        };
        tokio::task::block_in_place(|| set_up(&connection.client()?, &fleet))?;
        let mut second = -i64::from(HISTORY_SECONDS);
        let mut time = Timestamp::from_secs(Timestamp::now().as_nanos() / 1_000_000_000)
            - SECOND * HISTORY_SECONDS;
        let mut introduced = false;
        loop {
            while time + SECOND <= Timestamp::now() {
                (time, second) = (time + SECOND, second + 1);
                fleet.iter_mut().try_for_each(|device| {
                    client.write_point(device.id, time, device.read(second))
                })?;
            }
            client.flush(Duration::from_secs(60)).await?;
            if !std::mem::replace(&mut introduced, true) {
                tokio::task::block_in_place(|| {
                    introduce(server, &connection, fleet.len(), is_temporary)
                })?;
            }
            tokio::time::sleep(SECOND / 2).await;
        }
    })
}

/// Before the first point, so that the alert judges the past hour too.
fn set_up(client: &http::Client, fleet: &[Device]) -> anyhow::Result<()> {
    let send = |method, path: &[&str], body: serde_json::Value| {
        client.request(method, path, &Params::default()).body(body.to_string()).call().map(drop)
    };
    for Device { id, site, .. } in fleet {
        let tags = json!({ "site": site, "kind": id.split('-').next() });
        send(Method::PATCH, &["devices", id, "tags"], tags)?;
    }
    let alert =
        json!({ "tag": ["kind:freezer"], "when": "temp>-15", "for": "10s", "clear": "temp<-16" });
    send(Method::PUT, &["alerts", "freezer-warm"], alert)?;

    let panel = |kind, title, tag, metric, unit| json!({ "kind": kind, "title": title, "tag": [tag], "metric": metric, "unit": unit });
    let mut panels = [
        panel("tiles", "Freezers now", "kind:freezer", "temp", "°C"),
        panel("chart", "Freezers", "kind:freezer", "temp", "°C"),
        panel("chart", "Greenhouses", "kind:greenhouse", "humidity", "%"),
    ];
    panels[1]["threshold"] = json!(-15);
    Ok(send(Method::PUT, &["boards", "demo"], json!({ "panels": panels }))?)
}

fn introduce(
    server: &Server,
    connection: &Connection,
    devices: usize,
    is_temporary: bool,
) -> anyhow::Result<()> {
    let (url, client) = (&connection.url, connection.client()?);
    // As it was started, since `cargo run` puts nothing on the PATH.
    let program = std::env::args().next().unwrap_or_else(|| "saltline".into());
    let url_flag =
        if server.http.to_string() == USUAL_HTTP { String::new() } else { format!(" --url {url}") };
    println!(
        "\n{devices} simulated devices have stored their past hour through the SDK, and keep writing.\n"
    );
    println!("$ {program} query boiler-1 --last 1h --limit 5{url_flag}");
    let params = Params::default().with("limit", [5]).with("format", ["csv"]);
    let newest = client.get(&["devices", "boiler-1", "points"], &params).call()?;
    print_answer(newest, Format::Table, "No points.")?;
    println!(
        "
Watch them in the console: {url}/
The door of freezer-3 is open, and an alert is about to fire: {url}/#/boards/demo

Try these in another terminal:

  {program} devices{url_flag}
  {program} latest greenhouse-1{url_flag}
  {program} write my-sensor temp=21.5 door=closed{url_flag}
  mosquitto_pub -p {port} -q 1 -t devices/my-sensor/telemetry -m '{{\"temp\":21.7}}'
  curl '{url}/api/v1/devices/my-sensor/points?last=1h'

Ctrl-C stops the demo{}.",
        if is_temporary { " and removes its data" } else { "" },
        port = server.mqtt.map_or(0, |address| address.port()),
    );
    if let Some(folder) = server.admin_token_folder.as_deref() {
        println!(
            "All of these need a token. The admin's is in {}.",
            admin_file::path(folder).display()
        );
    }
    Ok(())
}
