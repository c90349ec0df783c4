//! `saltline demo`: a gateway, and a simulated fleet that writes to it through the SDK.

use std::time::Duration;

use saltline_engine::embedded::Embedded;
use saltline_sdk::http::{self, Method, Params};
use saltline_sdk::{Client, ClientBuilder, Timestamp, Value};
use serde_json::json;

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
        let mut time = Timestamp::from_secs(Timestamp::now().as_nanos() / 1_000_000_000)
            - SECOND * HISTORY_SECONDS;
        let mut introduced = false;
        loop {
            while time + SECOND <= Timestamp::now() {
                time = time + SECOND;
                fleet
                    .iter_mut()
                    .try_for_each(|device| client.write_point(device.id, time, device.read()))?;
            }
            client.flush(Duration::from_secs(60)).await?;
            if !std::mem::replace(&mut introduced, true) {
                tokio::task::block_in_place(|| {
                    introduce(server, token.clone(), &fleet, is_temporary)
                })?;
            }
            tokio::time::sleep(SECOND / 2).await;
        }
    })
}

fn introduce(
    server: &Server,
    token: Option<String>,
    fleet: &[Device],
    is_temporary: bool,
) -> anyhow::Result<()> {
    let url = format!("http://{}", server.http);
    let connection =
        Connection { url: url.clone(), token, allow_plaintext: true, ..Connection::default() };
    let client = connection.client()?;
    fleet.iter().try_for_each(|device| device.tag(&client))?;
    let devices = fleet.len();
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

struct Device {
    id: &'static str,
    site: &'static str,
    /// Each gauge's name, its usual value, and how far it is from that now.
    gauges: Vec<(&'static str, f64, f64)>,
    /// A boolean, and the text that goes with false and true.
    switch: (&'static str, [&'static str; 2]),
    is_on: bool,
}

fn fleet() -> Vec<Device> {
    let device = |id, site, gauges: &[(&'static str, f64)], switch| Device {
        id,
        site,
        gauges: gauges.iter().map(|&(name, usual)| (name, usual, 0.0)).collect(),
        switch,
        is_on: fastrand::bool(),
    };
    let (burner, vent) = (("burner", ["idle", "heating"]), ("vent", ["closed", "airing"]));
    let running = ("running", ["standby", "pumping"]);
    let air = |temp, humidity, co2| [("temp", temp), ("humidity", humidity), ("co2", co2)];
    vec![
        device("boiler-1", "north", &[("temp", 71.0), ("bar", 1.8)], burner),
        device("boiler-2", "south", &[("temp", 64.0), ("bar", 1.6)], burner),
        device("greenhouse-1", "north", &air(23.0, 68.0, 520.0), vent),
        device("greenhouse-2", "south", &air(19.0, 74.0, 480.0), vent),
        device("pump-1", "north", &[("flow", 38.0), ("current", 4.2)], running),
    ]
}

impl Device {
    fn tag(&self, client: &http::Client) -> anyhow::Result<()> {
        let tags = json!({ "site": self.site, "kind": self.id.split('-').next() });
        let request =
            client.request(Method::PATCH, &["devices", self.id, "tags"], &Params::default());
        Ok(request.body(tags.to_string()).call().map(drop)?)
    }

    /// The next second's readings: gauges drift up while the switch is on, and down while it is off.
    fn read(&mut self) -> Vec<(&'static str, Value)> {
        self.is_on ^= fastrand::u32(..300) == 0;
        let pull = if self.is_on { 0.06 } else { -0.06 };
        let mut metrics = vec![
            (self.switch.0, self.is_on.into()),
            ("mode", self.switch.1[usize::from(self.is_on)].into()),
        ];
        for (name, usual, drift) in &mut self.gauges {
            *drift += (pull - *drift) / 200.0 + (fastrand::f64() - 0.5) / 400.0;
            metrics.push((name, ((*usual * (1.0 + *drift) * 100.0).round() / 100.0).into()));
        }
        metrics
    }
}
